import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from memd.cli.app import run
from memd.embedding import extra, model
from tests.embedding import tiny_model
from tests.sandbox import BIN, children, is_running, wait_for
from tests.search.searcher import note

REAL = bool(os.environ.get("MEMD_TEST_MODEL"))
FOR_DOWNLOADS = ("HF_ENDPOINT", "HF_HUB_D", "HF_HUB_ETAG", "SSL_CERT_", "REQUESTS_CA_", "CURL_CA_")


def fetch(capfd, *args):
    code = run(["model", "fetch", *map(str, args), "--json"])
    return code, json.loads(capfd.readouterr().out)


def test_fetch_copies_a_model_that_runs_and_keeps_it_over_one_that_does_not(tmp_path, monkeypatch, capfd):
    tiny_model.install(monkeypatch, tmp_path / "good")
    tiny_model.install(monkeypatch, tmp_path / "bad", "broken")
    assert model.find() is None
    code, result = fetch(capfd, "--from", tmp_path / "good")
    assert (code, result["path"]) == (0, model.find().folder)
    assert result["path"].startswith(os.environ["HOME"])

    code, result = fetch(capfd, "--from", tmp_path / "bad")
    assert code == 5 and "these are no weights" in result["error"]["message"]
    code, result = fetch(capfd, "--from", tmp_path)
    assert code == 4 and "tokenizer.json" in result["error"]["hint"]
    assert Path(model.find().weights).read_text() == "sound"


def test_fetch_without_the_extra_says_how_to_get_it(monkeypatch, capfd):
    monkeypatch.setattr(extra, "is_installed", lambda: False)
    code, result = fetch(capfd)
    assert code == 5 and f"{sys.executable} -m pip install " in result["error"]["hint"]
    assert "'onnxruntime>=" in result["error"]["hint"] and "pytest" not in result["error"]["hint"]


def test_the_default_cache_is_found_unless_a_folder_is_configured(tmp_path):
    cached = Path.home() / ".cache/huggingface/hub/models--Xenova--all-MiniLM-L6-v2"
    for name in ("refs/main", "snapshots/abc/tokenizer.json", "snapshots/abc/onnx/model_quantized.onnx"):
        (cached / name).parent.mkdir(parents=True, exist_ok=True)
        (cached / name).write_text("abc")
    assert model.find().folder == str(cached / "snapshots/abc")
    assert model.find(str(tmp_path)) is None


@pytest.mark.skipif(not REAL, reason="downloads the real model; set MEMD_TEST_MODEL=1")
@pytest.mark.timeout(600)
def test_the_real_model(box):
    files = {
        "garage.md": note("The car is serviced every March", "Ask for new brake pads."),
        "db.md": note("We keep orders in PostgreSQL", "Backups run nightly."),
        "lunch.md": note("Soup on Fridays", "The canteen closes at two."),
    }
    root = box.make_store(files=files)
    daemon = box.start()
    client = box.client(root)
    before = client.search("automobile maintenance")
    assert (before["mode"], before["hits"]) == ("keyword", [])

    passed = {name: value for name, value in os.environ.items() if name.startswith(FOR_DOWNLOADS)}
    done = box.memctl("model", "fetch", env={**passed, "HF_HOME": str(box.home / "elsewhere")})
    assert done.returncode == 0, done.stderr
    for query, id in {"automobile maintenance": "garage", "which database?": "db", "meal": "lunch"}.items():
        found = client.search(query)
        assert (found["mode"], found["hits"][0]["id"], found["hits"][0]["why"]) == (
            "hybrid",
            id,
            "by meaning",
        )

    assert "canteen" in found["hits"][0]["snippet"] and client.status()["not_embedded"] == 0
    assert "and by meaning" in box.memctl("doctor").stdout

    if sys.platform == "linux":
        assert "numpy" not in Path(f"/proc/{daemon.pid}/maps").read_text()
        [worker] = children(daemon.pid)
        box.kill()
        wait_for(lambda: not is_running(worker))


def test_a_download_is_pinned_sends_no_token_and_names_a_proxy_that_fails(monkeypatch, capfd):
    def refuse(*_, revision, token):
        assert (revision, token) == ("751bff37182d3f1213fa05d7196b954e230abad9", False)
        raise ImportError("the 'socksio' package is not installed")

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=refuse))
    monkeypatch.setattr(extra, "is_installed", lambda: True)
    monkeypatch.setattr(model, "find_spec", bool)
    monkeypatch.setattr(os, "environ", {"HOME": os.environ["HOME"], "ALL_PROXY": "socks5://127.0.0.1:1"})
    assert "through the SOCKS proxy in ALL_PROXY: the 'socksio'" in fetch(capfd)[1]["error"]["message"]


@pytest.mark.skipif(not REAL, reason="downloads the real model; set MEMD_TEST_MODEL=1")
@pytest.mark.timeout(600)
def test_setup_offers_the_download_and_shows_the_embedding(box):
    root = box.make_store(files={f"n{n}.md": note(f"Note {n}", "Some words. " * 100) for n in range(200)})
    box.start()
    assert box.client(root).status()["not_embedded"] is None
    assert "memctl model fetch" in box.memctl("setup", "claude", "--yes", "--no-service").stdout
    passed = {name: value for name, value in os.environ.items() if name.startswith(FOR_DOWNLOADS)}
    screen, tty = pty.openpty()
    os.write(screen, b"y\n")
    command, shown = [BIN / "memctl", "setup", "claude", "--no-service"], b""
    with subprocess.Popen(command, env=box.env | passed, stdin=tty, stdout=tty, stderr=tty):
        os.close(tty)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output so.
            while more := os.read(screen, 4096):
                shown += more
    os.close(screen)
    assert b"23 MB" in shown and b" of 200 ..." in shown, shown[-600:].decode()
    assert box.client(root).status()["not_embedded"] == 0
