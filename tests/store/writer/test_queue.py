"""Which jobs go together. Here a wait that should not happen lasts until the test's timeout."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memd.store.model.commit import Author
from memd.store.writer import queue as module
from memd.store.writer.jobs import CommitJob, Task
from memd.store.writer.queue import WriteQueue
from tests.sandbox import wait_for

FOR_EVER = 3600


def request():
    return CommitJob(plan=print, author=Author("a", "client"))


def next_turn(inbox):
    assert inbox.wait(lambda: FOR_EVER)
    return inbox.take()


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setattr(module, "_GATHER_SECONDS", FOR_EVER)
    return WriteQueue()


@pytest.mark.parametrize("last", [[request(), request()], [Task(run=print)]], ids=["all are back", "a task"])
def test_the_next_turn_waits_for_the_clients_of_the_last(inbox, last):
    inbox.put(first := request())
    inbox.wait_for_batch(2, FOR_EVER)
    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(next_turn, inbox)
        wait_for(lambda: inbox._changed._waiters or turn.done())
        for job in last:
            inbox.put(job)
        assert turn.result() == [first, *last]


def test_a_client_that_is_alone_does_not_wait(inbox):
    inbox.wait_for_batch(1, FOR_EVER)
    inbox.put(alone := request())
    assert next_turn(inbox) == [alone]


def test_a_task_that_came_during_a_batch_does_not_wait(inbox):
    inbox.put(task := Task(run=print))
    inbox.wait_for_batch(16, FOR_EVER)
    assert next_turn(inbox) == [task]


def test_clients_that_do_not_come_back_are_waited_for_briefly():
    inbox = WriteQueue()
    inbox.wait_for_batch(16, FOR_EVER)
    inbox.put(alone := request())
    assert next_turn(inbox) == [alone]
