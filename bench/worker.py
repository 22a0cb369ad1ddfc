"""A client process. For each order on stdin it edits for a while, and answers with each edit's time."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import memd
from bench.baseline import BareStore
from bench.notes import counter


def _editor(way: str, root: str) -> Callable[[str, str, str], object]:
    if way == "bare":
        return BareStore(Path(root)).replace
    client = memd.Client(root)
    if way == "hook":
        return lambda id, _, new: client.edit(id, hook=new)
    return lambda id, old, new: client.edit(id, replace=(old, new))


def main(number: int) -> None:
    editors = {}
    counts: Counter[tuple[str, str, str]] = Counter()
    print("ready", flush=True)
    for line in sys.stdin:
        way, root, ids, start, seconds = json.loads(line)
        if (way, root) not in editors:
            editors[way, root] = _editor(way, root)
        edit = editors[way, root]
        times: list[float] = []
        time.sleep(max(0, start - time.monotonic()))
        while not times or time.monotonic() < start + seconds:
            id = ids[len(times) % len(ids)]
            count = counts[way, root, id]
            old, new = counter(number, count), counter(number, count + 1)
            began = time.perf_counter()
            edit(id, old, new)
            times.append(time.perf_counter() - began)
            counts[way, root, id] += 1
        print(json.dumps([times, time.monotonic()]), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
