"""Sort the lines of a record, without losing one that someone else adds meanwhile.

    python examples/sort_lines.py ID

A new body is sent with the rev that it was made from. If the record has moved on, memd refuses it, and the
work is done again on the newer text.
"""

import random
import sys
import time
from collections.abc import Callable

import memd

TRIES = 10


def rewrite(client: memd.Client, id: str, change: Callable[[str], str]) -> memd.Committed:
    for attempt in range(TRIES):
        record = client.get(id)
        try:
            return client.edit(id, body=change(record["body"]), if_rev=record["rev"])
        except memd.Conflict:
            # A random pause, so that rivals do not meet again.
            time.sleep(random.uniform(0, 0.01 * 2**attempt))
    raise memd.Conflict(f"{id} changed under each of {TRIES} tries", "Try again when it is quieter.")


def sort_lines(body: str) -> str:
    return "\n".join(sorted(body.strip("\n").split("\n"))) + "\n"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: sort_lines.py ID")
    try:
        with memd.Client() as client:
            print(rewrite(client, sys.argv[1], sort_lines)["records"][0]["rev"])
    except memd.MemdError as error:
        sys.exit(f"{error.message}. {error.hint}")
