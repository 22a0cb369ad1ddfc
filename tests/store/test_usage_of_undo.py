def test_an_undo_is_no_use_of_the_notes_that_it_changes(make_rig):
    rig = make_rig({"a.md": "text\n"})
    seq = rig.edit("a", append="more")["seq"]

    def uses():
        return rig.store.usage.uses(rig.store.doc("a"), rig.clock.now())

    before = uses()
    rig.undo(seq)
    assert before > 0 and uses() <= before
