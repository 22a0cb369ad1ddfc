"""The measure of `fix` notices a rule that is gone, and a line that has moved."""

from bench import fix_quality


def test_it_counts_the_rules_that_no_longer_load(box):
    rules = "".join(f"- NEVER touch widget {n}\n" for n in range(230))
    store = box.make_store(files={"MEMORY.md": rules})
    box.start()
    outcome = fix_quality.measure(box, store, "widgets")
    assert outcome.rules == 200 > outcome.rules_kept > 190
    assert (outcome.top_kept, outcome.new_files, outcome.reordered) == (20, 1, 0)
    assert (store / "MEMORY.md").read_text() == rules


def test_it_follows_a_line_that_is_shortened_or_moved():
    long = "- [A](a.md) — a hook that goes on for quite a while, and then some more"
    after = ["- second", "- [A](a.md) — a hook that goes on for quite a while…"]
    assert fix_quality._places([long, "- second", "- third"], after) == [1, 0, None]
