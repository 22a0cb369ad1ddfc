"""The real worker around a model that knows a few synonyms. Its weights file says how it behaves."""

import os
import re
import sys
import zlib
from pathlib import Path

SYNONYMS = {"automobile": "car", "physician": "doctor", "feline": "cat"}


def install(monkeypatch, folder, weights="sound"):
    """Gives the file that has a line for each start of the worker."""
    from memd.embedding import extra, model

    folder.mkdir(exist_ok=True)
    (folder / "tokenizer.json").write_text("{}")
    (folder / "model.onnx").write_text(weights)
    monkeypatch.setattr(extra, "is_installed", lambda: True)
    monkeypatch.setattr(
        model,
        "worker_command",
        lambda found, idle: [sys.executable, "-P", __file__, found.weights, str(idle)],
    )
    return folder / "starts"


def main(weights, idle):
    with open(weights.with_name("starts"), "a") as starts:
        print(os.getpid(), file=starts)
    if weights.read_text() == "broken":
        sys.exit("these are no weights")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    import numpy as np

    from memd.embedding import worker

    def embed(text):
        with open(weights.with_name("embedded"), "a", encoding="utf-8") as embedded:
            print(ascii(text), file=embedded)
        vector = np.zeros(512)
        for word in re.findall(r"\w{3,}", text.lower()):
            vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % len(vector)] += 1
        return vector / (np.linalg.norm(vector) or 1)

    worker.serve(embed, idle)


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
