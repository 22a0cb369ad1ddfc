import html
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from datetime import datetime

import pytest

from memd import protocol
from memd.store import metadata
from memd.upkeep import review
from memd.upkeep.report import collect
from tests.rig import DAY

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
MARKUP = "<img src=x onerror=alert(1)>&amp;"
TOKEN = "ghp_" + "a1B2" * 9

# The page has no script of its own, so one around it measures it, in a frame of each width.
FRAMES = """<body><script>
const seen = {};
function measure(frame) {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const box = selector => page.querySelector(selector).getBoundingClientRect();
  all("details").forEach(each => each.open = true);
  seen[frame.width] = {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    foreign: all("script, img, link, iframe, [src], [onerror], [href]:not([href^='#'])").length,
    text: page.body.innerText,
    background: getComputedStyle(page.body).backgroundColor,
    meter: box(".track div").width / box(".track").width,
    curve: (box(".zero").top - box("path.lines").top) / (box(".zero").top - box(".limit").top),
  };
  document.title = JSON.stringify(seen);
}
</script>
<iframe width=340 src=report.html onload=measure(this)></iframe>
<iframe width=1200 src=report.html onload=measure(this) style=color-scheme:dark></iframe>"""


def page_of(rig):
    return rig.call(collect.report, protocol.Report)["html"]


def section(page, id):
    return re.search(f'<section id="{id}">.*?</section>', page, re.S)[0]


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def adds(count):
    return [{"op": "add", "id": f"fact-{n}", "title": f"Fact {n}", "hook": "a hook"} for n in range(count)]


@pytest.fixture
def untidy(make_rig):
    """Markup, a credential and an endless word, wherever someone's text is shown."""
    rig = make_rig(
        {f"{MARKUP}.md": "an orphan\n", f"{TOKEN}.md": TOKEN, "MEMORY.md": "- [Gone](gone.md) — x\n"},
        name=f"</title>{MARKUP}",
    )
    rig.commit(*adds(99), actor="first", reason="x" * 190 + TOKEN)
    for number, text in enumerate([MARKUP, TOKEN, "w" * 90]):
        add = {"op": "add", "id": f"odd{number}", "title": text, "hook": "h", "allow_secret": True}
        rig.commit({**add, "set": {"risk": "high"}}, actor=text, reason=text)
    rig.clock.advance(50 * DAY)
    return rig


def test_it_tells_what_the_audit_and_the_history_tell_and_changes_nothing(untidy):
    files, seq, page = untidy.files(), untidy.store.seq, page_of(untidy)
    assert f"Lines {untidy.audit()['budget']['lines']} of 200" in words(section(page, "budget"))
    findings = words(section(page, "findings"))
    assert "gone.md is linked from MEMORY.md, but is not there memctl fix --apply" in findings
    assert "stale 104 files" in findings and "And 79 more" in findings
    assert "104 due now" in words(section(page, "reviews"))
    assert re.search(
        r"first client fact-0, fact-1, fact-2, fact-3 and 95 more 1 ", words(section(page, "writers"))
    )
    assert (untidy.files(), untidy.store.seq, untidy.store.metadata(metadata.REVIEW)) == (files, seq, {})


def test_text_stays_text_and_no_part_of_a_credential_is_shown(untidy):
    page = page_of(untidy)
    assert "<img" not in page and page.count("</title>") == 1 and TOKEN[:6] not in page
    for id in ("findings", "reviews", "writers"):
        assert MARKUP in words(section(page, id)) and "[a GitHub token]" in section(page, id)
    assert "default-src 'none'" in page and not re.search(r"https?:|url\(|@import", page)


def test_the_index_is_shown_with_its_cut_its_rules_and_its_overflow(make_rig):
    key = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq\n"
    index = f"# Notes\n<!-- unseen -->\n- [Push](push.md) — {MARKUP}\n- [More](MEMORY-overflow-1.md)\n{key}"
    index += "".join(f"- fact {n}\n" for n in range(400)) + "- [Test](test.md) — first\n"
    files = {"MEMORY.md": index, "MEMORY-overflow-1.md": "- [Tone](tone.md) — short\n- [B](b.md) — cold\n"}
    rules = dict.fromkeys(("push.md", "test.md", "tone.md"), "---\ntype: feedback\n---\n")
    page = section(page_of(make_rig({**files, **rules, "b.md": "x"})), "index")
    assert "loads 1 rule , and misses 1 past the cut and 1 in overflow" in words(page)
    loaded, past_cut, moved = re.findall("<ol.*?</ol>", page, re.S)
    assert loaded.count("<li") == 200 and "fact 194<" in loaded and "fact 195<" in past_cut
    assert page.index(loaded) < page.index('class="cut"') < page.index(past_cut)
    assert [
        [html.unescape(x) for x in re.findall('"rule"[^>]*>(.*)</li', part)]
        for part in (loaded, past_cut, moved)
    ] == [[f"- [Push](push.md) — {MARKUP}"], ["- [Test](test.md) — first"], ["- [Tone](tone.md) — short"]]
    assert "56 lines not shown" in page and "cold" in moved
    assert not re.search("unseen|MIIE|<img", page)


def test_a_generated_folder_has_no_budget_or_reviews(make_rig):
    page = page_of(make_rig({"MEMORY.md": "text\n", "memory_summary.md": "v1\n"}))
    assert re.findall('<section id="(\\w+)"', page) == ["findings", "writers"]
    assert "Codex generates this folder" in page and "of the budget" not in page


def test_the_calendar_has_each_review_on_its_day(rig):
    rig.commit(*adds(60))
    due = [each["due"] for each in rig.call(review.review, protocol.Review, all=True)["records"]]
    cells = re.findall(r'data-day="([\d-]+)"><small>\d+</small><b>(\d+)</b>', page_of(rig))
    assert {day: int(count) for day, count in cells} == Counter(
        datetime.fromisoformat(when).astimezone().date().isoformat() for when in due
    )


def test_an_empty_store_has_a_report(make_rig):
    text = words(page_of(make_rig({"MEMORY.md": ""})))
    assert "The audit found nothing." in text and "Lines 0 of 200" in text and "no change yet" in text


@pytest.mark.slow
def test_the_page_does_not_grow_with_the_store_or_its_history(make_rig):
    rig = make_rig({f"note-{number}.md": "text\n" for number in range(1500)})
    for number in range(250):
        rig.clock.advance(DAY)
        rig.commit({"op": "edit", "id": "note-0", "hook": f"hook {number}"}, actor=f"session-{number}")
    page = page_of(rig)
    assert len(page) < 50_000 and "the busiest 12 of 250 writers" in page
    assert 100 <= re.search('<path class="lines" d="([^"]*)', page)[1].count("H") <= 122


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
@pytest.mark.slow
def test_in_a_browser(untidy, tmp_path):
    share = untidy.audit()["budget"]["lines"] / 200
    (tmp_path / "report.html").write_text(page_of(untidy), encoding="utf-8")
    (tmp_path / "frames.html").write_text(FRAMES)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += [
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
    ]
    flags += [f"--user-data-dir={tmp_path / 'profile'}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    dom = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", (tmp_path / "frames.html").as_uri()],
        env={"HOME": str(tmp_path), "PATH": os.environ["PATH"]},
        capture_output=True,
        encoding="utf-8",
        timeout=90,
        check=True,
    ).stdout
    phone, desktop = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.S)[1])).values()
    for seen in (phone, desktop):
        assert (seen["overflow"], seen["foreign"]) == (0, 0)
        assert MARKUP in seen["text"] and "memctl fix --apply" in seen["text"]
        assert [seen["meter"], seen["curve"]] == pytest.approx([share, share], abs=0.02)
    assert (phone["background"], desktop["background"]) == ("rgb(245, 245, 242)", "rgb(18, 20, 23)")
