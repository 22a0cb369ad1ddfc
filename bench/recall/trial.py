"""Asks a real daemon every query, by keywords and then hybrid."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import memd
from bench import machine
from bench.measure import BenchError, Measure, expect
from bench.recall import labelled
from bench.recall.labelled import Query
from memd.errors import MemdError
from tests.sandbox import Sandbox, copy_store

TOP = 5
LEAD = 0.15
_STALL_SECONDS = 180
# Not all of HF_*: HF_HOME and HF_HUB_CACHE could show the keyword run a model, or let it write outside.
_DOWNLOAD_VARIABLES = (
    *("HF_ENDPOINT", "HF_HUB_DISABLE_XET", "HF_HUB_DOWNLOAD_TIMEOUT", "HF_HUB_ETAG_TIMEOUT"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)


class Figure(NamedTuple):
    value: float
    standard_error: float | None
    """None for a single query."""


class Outcome(NamedTuple):
    records: int
    queries: int
    keyword: Figure
    hybrid: Figure | None
    lead: Figure | None
    """That of hybrid search over keywords."""


def recall(found: Sequence[str], wanted: frozenset[str]) -> float:
    return len(wanted.intersection(found[:TOP])) / len(wanted)


def summarise(records: int, keyword: list[float], hybrid: list[float] | None) -> Outcome:
    if hybrid is None:
        return Outcome(records, len(keyword), _mean(keyword), None, None)
    # Both modes answer the same queries, so the lead's error is that of the differences.
    leads = [ours - theirs for ours, theirs in zip(hybrid, keyword, strict=True)]
    return Outcome(records, len(keyword), _mean(keyword), _mean(hybrid), _mean(leads))


def measure(disk: Path, store: Path | None, queries: list[Query], model: Path | None = None) -> Outcome:
    """Without a `store`, the built-in notes. Without a `model` folder, the model is downloaded."""
    semantic = all(map(find_spec, ("huggingface_hub", "numpy", "onnxruntime", "tokenizers")))
    if model and not semantic:
        raise BenchError("--from needs the `semantic` extra; install it, or leave the option out")
    with machine.sandbox(disk) as box:
        root = _copy(store, box.home / "mem") if store else box.make_store(files=labelled.store_files())
        try:
            box.start()
            client = box.client(root)
            ids = {record["id"] for record in client.list(all=True)["records"]}
            if unknown := sorted({id for query in queries for id in query.ids} - ids):
                raise BenchError(f"the store has no note {unknown[0]!r} ({len(unknown)} such labels)")
            keyword = _ask(client, queries, "keyword")
            if not semantic:
                print("hybrid search is not measured: the `semantic` extra is missing", file=sys.stderr)
                return summarise(len(ids), keyword, None)
            fetch_model(box, model)
            await_embedding(client, queries[0].text)
            return summarise(len(ids), keyword, _ask(client, queries, "hybrid"))
        except MemdError as error:
            raise BenchError(f"{error.message}. {error.hint}") from None


def run(disk: Path) -> Iterable[Measure]:
    """The `recall` group of `python -m bench`."""
    outcome = measure(disk, None, labelled.queries())
    for name, title, figure, must in (
        ("recall_keyword", "Recall at 5, keywords", outcome.keyword, None),
        ("recall_hybrid", "Recall at 5, hybrid", outcome.hybrid, None),
        ("recall_lead", "Hybrid's lead", outcome.lead, LEAD),
    ):
        if figure:
            title = f"{title} (standard error {figure.standard_error:.2f})"
            yield Measure(name, title, figure.value, "", must=must, more_is_better=True)


def _mean(scores: list[float]) -> Figure:
    return Figure(fmean(scores), stdev(scores) / len(scores) ** 0.5 if len(scores) > 1 else None)


def _copy(store: Path, target: Path) -> Path:
    if not (store / "MEMORY.md").is_file():
        raise BenchError(f"{store} is not a store: it has no MEMORY.md")
    try:
        copy_store(store, target)
    except OSError as error:
        raise BenchError(f"cannot copy {store}: {error}") from None
    return target


def _ask(client: memd.Client, queries: list[Query], mode: str) -> list[float]:
    scores = []
    for query in queries:
        found = client.search(query.text, limit=TOP)
        expect(f"the mode for {query.text!r}", found["mode"], mode)
        scores.append(recall([hit["id"] for hit in found["hits"]], query.ids))
    return scores


def fetch_model(box: Sandbox, model: Path | None) -> None:
    passed = {name: os.environ[name] for name in _DOWNLOAD_VARIABLES if name in os.environ}
    source = ("--from", model.resolve()) if model else ()
    done = box.memctl("model", "fetch", "--json", *source, env=passed)
    if done.returncode:
        raise BenchError(f"`memctl model fetch` failed:\n{done.stdout.strip()}")


def await_embedding(client: memd.Client, text: str) -> None:
    """A large store takes as long as it takes: only a lack of progress is a failure."""
    pending, since = None, time.monotonic()
    while (found := client.search(text))["pending"] or found["mode"] != "hybrid":
        if found["pending"] != pending:
            pending, since = found["pending"], time.monotonic()
        elif time.monotonic() - since > _STALL_SECONDS:
            state = f"mode {found['mode']}, {pending} pending"
            raise BenchError(" ".join([f"embedding has stalled: {state}.", *found["warnings"]]))
        time.sleep(0.5)
