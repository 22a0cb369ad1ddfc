import gzip
import json
import subprocess
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memd import errors
from memd.config.settings import DistillSettings
from memd.distill import delegate, passages, ranking, source
from tests.sandbox import BIN, is_running, wait_for

PYTHON = """12:00:01 ERROR checkout aborted
Traceback (most recent call last):
  File "shop.py", line 9, in pay
    gateway.charge()
  File "gateway.py", line 4, in charge
    send()
gateway.Declined: card expired
"""
JAVA = (
    "12:00:01 ERROR checkout aborted\njava.lang.IllegalStateException: no pool\n"
    + "".join(f"\tat com.shop.Layer{n}.call(Layer.java:{n})\n" for n in range(200))
    + "Caused by: java.net.ConnectException: refused\n\tat com.shop.Db.open(Db.java:7)\n"
)


def noise(count):
    return "".join(f"12:00:00 INFO request {n} served in {n % 90} ms\n" for n in range(count))


def best(text, question, max_chars=4000):
    blocks = (text[at : at + 100_000] for at in range(0, len(text), 100_000))
    return passages.best(blocks, question, max_chars)


def ask(*command, text="", question="why?", **options):
    return delegate.ask([text], question, DistillSettings(command, **options))


def test_passages_come_numbered_in_file_order_and_match_other_forms_of_a_word():
    found = best("a\nretry later\nb\nc\nd\ne\nf\ng\nUploadWorker retried\n", "which uploads were retrying?")
    assert found.text == "1: a\n2: retry later\n3: b\n4: c\n--\n7: f\n8: g\n9: UploadWorker retried\n"
    assert found.passages == [{"line": 1, "end_line": 4}, {"line": 7, "end_line": 9}]
    assert (found.lines, found.matching_lines, found.truncated) == (9, 2, False)


def test_part_of_a_word_is_no_match():
    assert best("support report\n", "port").matching_lines == 0


def test_repeats_are_counted_and_do_not_hide_the_rare_line():
    flood = "".join(f"12:{n % 60} WARN disk slow, id {n * 7919:x}\n" for n in range(3000))
    found = best(flood + "disk is full\n" + flood, "disk")
    assert "3001: disk is full" in found.text
    assert "(line 1 is one of 6,000 alike, the last at line 6001)" in found.text
    assert len(found.text) < 600


def test_lines_that_differ_in_a_figure_are_both_shown():
    text = best(f"port 8080\n{noise(9)}port 9090\n{noise(9)}port 7070\n", "port").text
    assert all(port in text for port in ("1: port 8080", "11: port 9090", "21: port 7070"))


def test_a_number_in_the_question_finds_its_line():
    assert "1235: 12:00:00 INFO request 1234 served" in best(noise(3000), "request 1234", 200).text


@pytest.mark.parametrize("question", ["checkout", "which card expired?", "what went wrong?"])
@pytest.mark.parametrize("margin", ["", "web-1  | ", "2026-01-01T10:00:00.1Z "])
def test_a_stack_trace_stays_with_its_error(question, margin):
    trace = [margin + line for line in PYTHON.splitlines()]
    found = best(noise(50) + "\n".join(trace) + "\n" + noise(50), question)
    assert found.text == "".join(f"{n}: {line}\n" for n, line in enumerate(trace, 51))


@pytest.mark.parametrize("before", [ranking._BATCH_ROWS - 403, ranking._BATCH_ROWS - 3])
def test_a_trace_is_whole_across_batches(before):
    found = best(noise(before) + PYTHON + noise(500), "checkout")
    assert found.passages == [{"line": before + 1, "end_line": before + 7}]


def test_a_long_trace_loses_its_middle_and_keeps_its_cause():
    text = best(noise(9) + JAVA + noise(9), "checkout", 800).text
    assert all(part in text for part in ("checkout aborted", "no pool", "Layer0.", "refused", "Db.open"))
    assert "Layer100." not in text


def test_colour_codes_are_dropped_and_a_progress_bar_is_one_line():
    assert best("1%\r2%\n\x1b[1;31mtimeout\x1b[0m\n", "timeout").text == "1: 1% 2%\n2: timeout\n"


@pytest.mark.parametrize("max_chars", [40, 4000])
def test_one_enormous_line_gives_the_part_that_matches(max_chars):
    text = best("x\n" + "lorem ipsum " * 30_000 + "quota is 17 " + "dolor " * 30_000, "quota", max_chars).text
    assert text.startswith("2: …") and text.endswith("…\n") and "quota is 17" in text


def test_a_diff_names_the_file_and_the_hunk():
    hunk = "@@ -1,9 +1,9 @@ def f():\n" + " pass\n" * 5 + "-timeout = 30\n+timeout = 60\n"
    text = best(
        f"--- a/x.py\n+++ b/x.py\n@@ -1 +1 @@\n-a\n+b\n--- a/net.py\n+++ b/net.py\n{hunk}", "timeout"
    ).text
    assert text.startswith("[net.py @@ -1,9 +1,9 @@ def f():]\n")
    assert text.endswith("14: -timeout = 30\n15: +timeout = 60\n")


@pytest.mark.parametrize("question", ["postgres", "東京"])
def test_a_transcript_is_read_without_its_escapes(question):
    said = "one\ntwo\nthree\nfour\nPostgres in 東京 😀\nfive\nsix\nseven"
    lines = [
        json.dumps({"role": role, "content": text}) for role, text in [("user", "hi"), ("assistant", said)]
    ]
    text = best("\n".join(lines), question).text
    assert text == "[assistant]\n2: three\n2: four\n2: Postgres in 東京 😀\n2: five\n2: six\n"


@pytest.mark.parametrize(
    ("question", "line"),
    [
        ("数据库为什么连不上？", "无法连接到数据库服务器"),
        ("証明書はいつ切れましたか", "サーバー証明書の期限切れ"),
        ("cafe", "CAFÉ closed"),
        ('"NEAR(* OR', "near the end"),
        ("???", "what???"),
    ],
)
def test_any_question_is_plain_text(question, line):
    found = best(f"{noise(9)}起動しました\n{line}\n{noise(9)}", question)
    assert f"11: {line}\n" in found.text
    assert found.matching_lines == 1


PIECES = ["disk ", "full", "\n", "\n", "x" * 170, " ", "7", PYTHON, '{"role":"user","a":"\\n\\ud800', "東京"]


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from([*PIECES, "\n--- a\n+++ b\n@@ -1 +1 @@\n", "\n+"]), max_size=60),
    st.integers(1, 900),
)
def test_the_answer_is_within_its_limit_and_in_order(pieces, max_chars):
    found = best("".join(pieces), "disk error 東京", max_chars)
    assert len(found.text.encode().decode()) <= max_chars
    ends = [line for span in found.passages for line in span.values()]
    assert ends == sorted(ends)
    assert bool(found.text) == bool(found.matching_lines) or max_chars < 12


def test_memory_does_not_grow_with_the_file(monkeypatch):
    monkeypatch.setattr(ranking, "_BATCH_ROWS", 1000)
    letters = str.maketrans("0123456789", "ghijklmnop")

    def peak(count):
        blocks = (f"disk {str(n).translate(letters)} {'z' * 200}\n" for n in range(count))
        tracemalloc.start()
        try:
            assert passages.best(blocks, "disk", 4000).matching_lines == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(12_000) < 1.3 * peak(3000)


@pytest.mark.parametrize("eol", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, encoding, eol):
    monkeypatch.setattr(source, "_BLOCK_BYTES", 101)
    text = noise(200) + "café — closed\n" * 200
    (tmp_path / "log").write_bytes(text.replace("\n", eol).encode(encoding))
    with source.opened(str(tmp_path / "log")) as blocks:
        assert "".join(blocks) == text


def test_what_cannot_be_read_is_named(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(b"text"))
    for name, problem in (("log.gz", "compressed"), ("", "directory"), ("missing", "No such file")):
        with pytest.raises(errors.MemdError, match=problem), source.opened(str(tmp_path / name)):
            pass


def test_the_command_gets_the_text_and_the_question_untouched():
    question = "it's $HOME; `id` {question}"
    script = 'printf "%s|" "$MEMD_QUESTION" "$@"; cat'
    assert ask("sh", "-c", script, "sh", text="é", question=question) == (f"{question}|{question}|é", False)
    assert ask("sh", "-c", script, "sh", "Q: {question}", "z") == ("why?|Q: why?|z|", False)


def test_the_command_may_say_too_much_or_read_nothing():
    assert ask("sh", "-c", "cat", text="東" * 500_000, max_chars=3) == ("東東東", True)
    assert ask("echo", text="x" * 500_000) == ("why?\n", False)


def test_a_failure_has_the_end_of_stderr():
    with pytest.raises(errors.Unavailable, match=r"(?s)sh exited with 3: .{900,1000}no key$"):
        ask("sh", "-c", "seq 9999 >&2; echo no key >&2; exit 3")
    with pytest.raises(errors.Invalid, match="cannot run /no/such"):
        ask("/no/such")


def test_the_whole_group_ends_at_the_timeout():
    with pytest.raises(errors.Unavailable, match=r"did not finish within 0\.5 s") as caught:
        ask("sh", "-c", "sleep 60 & echo $! >&2; wait", text="x" * 500_000, timeout=0.5)
    wait_for(lambda: not is_running(int(caught.value.message.split()[-1])))


def test_a_child_left_behind_does_not_hold_the_answer_up():
    pid, _ = ask("sh", "-c", "sleep 600 & echo $!", timeout=600)
    wait_for(lambda: not is_running(int(pid)))


def test_memctl_needs_no_daemon_and_starts_none(box):
    box.env["MEMD_AUTOSTART"] = "1"
    assert box.json("distill", "-", "--question", "disks", input="disk full") == {
        "mode": "passages",
        "text": "1: disk full\n",
        "truncated": False,
        "passages": [{"line": 1, "end_line": 1}],
        "lines": 1,
        "matching_lines": 1,
    }
    done = box.memctl("distill", "-", "--question", "disk", input="")
    assert (done.returncode, done.stdout) == (0, "")
    assert "Nothing in standard input" in done.stderr
    assert not box.state.exists()


def test_a_store_may_have_its_own_settings(box):
    box.write_config('[distill]\ncommand = ["echo"]\n[stores.a]\npath = "~/a"\ndistill.command = []')
    args = ("distill", "-", "--question", "disk")
    answer = {"mode": "command", "text": "di", "truncated": True, "passages": []}
    assert box.json(*args, "--max-chars", 2) == answer
    assert box.json(*args, "--store", "a")["mode"] == "passages"
    assert box.json(*args, "--store", "b")["error"]["kind"] == "not_found"


def test_the_command_ends_with_memctl(box):
    box.write_config('[distill]\ncommand = ["sh", "-c", "cat; echo $$ > new; mv new pid; sleep 60"]')
    args = [BIN / "memctl", "distill", "/dev/null", "--question", "q"]
    with subprocess.Popen(args, env=box.env, cwd=box.home) as memctl:
        wait_for((box.home / "pid").exists)
        memctl.terminate()
    wait_for(lambda: not is_running(int((box.home / "pid").read_text())))
