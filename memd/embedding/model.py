"""Finds and fetches the embedding model. Only fetching uses the network."""

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import NamedTuple

from memd import errors, paths
from memd.embedding import extra
from memd.errors import Invalid, NotFound, Unavailable

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
"""Pinned, so that whoever controls that repository cannot change what memd runs."""

_TOKENIZER = "tokenizer.json"
_WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_CHECK_SECONDS = 120
_PROXIES = ("https_proxy", "all_proxy")


class Model(NamedTuple):
    """The paths of a model's folder and of its two files."""

    folder: str
    weights: str
    tokenizer: str


def in_folder(folder: str) -> Model | None:
    """Return the model in `folder`, or None if one of its files is missing."""
    tokenizer = os.path.join(folder, _TOKENIZER)
    for name in _WEIGHTS if os.path.isfile(tokenizer) else ():
        if os.path.isfile(weights := os.path.join(folder, name)):
            return Model(folder, weights, tokenizer)
    return None


def find(configured: str | None = None) -> Model | None:
    """Return the model to use, or None. A configured folder has no fallback, so that a typo is noticed."""
    return next(filter(None, map(in_folder, [configured] if configured else _default_folders())), None)


def _location_file() -> str:
    """Return the file that holds the fetched model's path. The daemon has no HF_HOME to find it by."""
    return os.path.join(paths.state_dir(), "model-path")


def _default_folders() -> Iterator[str]:
    if fetched := _read(_location_file()):
        yield fetched
    cached = os.path.join(paths.home(), ".cache/huggingface/hub", f"models--{REPOSITORY.replace('/', '--')}")
    yield os.path.join(cached, "snapshots", _REVISION)
    if revision := _read(os.path.join(cached, "refs", "main")):
        yield os.path.join(cached, "snapshots", revision)


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(8192)).removesuffix("\n").replace("\0", "")
    except OSError:
        return ""


def worker_command(model: Model, idle: float) -> list[str]:
    """Return the command that starts a worker, which exits after `idle` seconds without a request."""
    # -P keeps Python from importing a stray `numpy.py` from the working directory.
    return [sys.executable, "-P", "-m", "memd.embedding.worker", model.weights, model.tokenizer, str(idle)]


def fetch(source: str | None = None, *, progress: bool = False) -> Model:
    """Download the model, or copy it from the folder `source`. It is put to use only after a test run."""
    if not extra.is_installed() or not (source or find_spec("huggingface_hub")):
        raise Invalid("search by meaning needs memd's `semantic` extra", f"Run: {extra.install_command()}")
    paths.make_private_dir(paths.state_dir())
    try:
        model = _install(_checked(os.path.abspath(source))) if source else _checked(_download(progress))
        paths.write_atomically(_location_file(), os.fsencode(model.folder) + b"\n")
    except OSError as error:
        raise errors.from_os("save the model", error) from None
    return model


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__


def _download(progress: bool) -> str:
    """Download the model into the Hugging Face cache, and return its folder."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if progress else "1")
    from huggingface_hub import hf_hub_download

    try:
        files = [
            str(hf_hub_download(REPOSITORY, name, revision=_REVISION, token=False))
            for name in (_TOKENIZER, _WEIGHTS[0])
        ]
    except Exception as error:  # huggingface_hub's exceptions vary with its version and HTTP library.
        proxies = [name for name in os.environ if name.lower() in _PROXIES and os.environ[name]]
        is_socks = any(os.environ[name].lower().startswith("socks") for name in proxies)
        through = f" through the {'SOCKS ' * is_socks}proxy in {' or '.join(proxies)}" if proxies else ""
        raise Unavailable(
            f"cannot download {REPOSITORY}{through}: {_first_line(error)}",
            "Check the network and the disk, or copy the model from a folder: memctl model fetch --from DIR",
        ) from None
    return os.path.dirname(os.path.abspath(files[0]))


def _install(model: Model) -> Model:
    """Copy a model into memd's own folder."""
    folder = os.path.join(paths.data_dir(), "model")
    copy = Model(folder, os.path.join(folder, "model.onnx"), os.path.join(folder, _TOKENIZER))
    os.makedirs(folder, exist_ok=True)
    for old, new in ((model.tokenizer, copy.tokenizer), (model.weights, copy.weights)):
        with open(old, "rb") as file:
            paths.write_atomically(new, file.read(), mode=None)
    return copy


def _checked(folder: str) -> Model:
    """Return the model in `folder` after a test run: a worker with no input embeds one text and exits."""
    import subprocess

    if not (model := in_folder(folder)):
        hint = f"The folder needs {_TOKENIZER} and {_WEIGHTS[0]}, from {REPOSITORY}."
        raise NotFound(f"there is no model in {folder}", hint)
    command = worker_command(model, _CHECK_SECONDS)
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2][:300] or f"exit code {done.returncode}"
        raise Invalid(f"the model in {model.folder} does not run: {cause}", "Delete it, and fetch it again.")
    return model
