import gc

from memd.store.writer.batch import Batch


def batches():
    return sum(isinstance(each, Batch) for each in gc.get_objects())


def test_a_refusal_does_not_keep_its_batch_in_memory(make_rig):
    rig = make_rig({"a.md": "text\n"})
    gc.disable()
    try:
        before = batches()
        answer = rig.send({"op": "edit", "id": "a", "body": "new", "if_rev": "r000000000000"})
        rig.writer.step()
        assert (answer.exception(0).kind, batches()) == ("conflict", before)
    finally:
        gc.enable()
