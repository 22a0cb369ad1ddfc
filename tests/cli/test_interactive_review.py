"""`review --interactive`, on a real terminal."""

import contextlib
import os
import pty
import subprocess

from tests.sandbox import BIN

IDS = ("keep", "edit", "remove", "skip", "raced")
NOTES = {
    f"{id}.md": f"---\nconfirmed: {2015 + number}-01-01\n---\nThe text of {id}.\x1b[2J\n"
    for number, id in enumerate(IDS)
}


@contextlib.contextmanager
def terminal(box, store, name="review"):
    """Yields a function that waits for the next question, answers it, and returns what was shown before."""
    screen, tty = pty.openpty()
    env = box.env | {"EDITOR": "echo Corrected. >>", "NO_COLOR": "1"}
    command = [BIN / "memctl", name, "--interactive", "--store", store]
    with subprocess.Popen(command, stdin=tty, stdout=tty, stderr=tty, env=env) as process:
        os.close(tty)

        def answer(keys, until=b"[q]uit? "):
            shown = b""
            while until not in shown:
                shown += os.read(screen, 4096)
            os.write(screen, keys.encode())
            return shown.decode()

        try:
            yield answer
            assert process.wait(30) == 0
        finally:
            process.kill()
            os.close(screen)


def test_keep_edit_remove_and_skip(running_box):
    store = running_box.make_store(files=NOTES)
    client = running_box.client(store)
    with terminal(running_box, store) as answer:
        shown = answer("what?\n")
        assert "(1 of 5) keep" in shown and "The text of keep." in shown and "\x1b[2J" not in shown
        assert "why: is a project fact that was last touched" in shown
        answer("k saw it in the config\n")
        for keys in ("e\n", "remove\n"):
            answer(keys)
        assert "To bring it back: memctl undo" in answer("S\n")
        answer("")
        client.edit("raced", append="Written meanwhile.")
        answer("r\n", until=b"")
        assert "raced has changed" in answer(
            "", until=b"5 notes reviewed: 1 kept, 1 edited, 1 removed, 2 skipped"
        )
    assert client.history("keep")["commits"][0]["reason"] == "saw it in the config"
    assert client.get("keep")["header"]["renewals"] == "1"
    assert client.get("edit")["body"].endswith("Corrected.\n")
    assert not (store / "remove.md").exists() and (store / "skip.md").read_text() == NOTES["skip.md"]
    assert "Written meanwhile." in (store / "raced.md").read_text()


def test_the_end_of_input_stops_it_and_without_a_terminal_it_refuses(running_box):
    store = running_box.make_store("untouched", NOTES)
    with terminal(running_box, store) as answer:
        answer("\x04")
    done = running_box.memctl("review", "--interactive", "--store", store, input="k\n" * 5)
    assert done.returncode == 64 and "needs a terminal" in done.stderr
    assert all((store / path).read_text() == text for path, text in NOTES.items())
