"""A real git repository whose commits are dated so many days ago, and notes that cite its files."""

import os
import subprocess
import time

from memd import times
from tests.rig import DAY


def note(body, age=10, **keys):
    header = {"type": "project", "confirmed": times.iso(time.time() - age * DAY), **keys}
    return "---\n" + "".join(f"{key}: {value}\n" for key, value in header.items()) + f"---\n{body}\n"


class Repository:
    def __init__(self, folder, *files, age=50):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.add(*files, age=age)

    def git(self, *args, age=0):
        when = f"{int(time.time() - age * DAY)} +0000"
        env = {"HOME": str(self.folder), "PATH": os.environ["PATH"]}
        for who in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{who}_NAME": "t", f"GIT_{who}_EMAIL": "t@example.com", f"GIT_{who}_DATE": when}
        done = subprocess.run(["git", *args], cwd=self.folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, age):
        """Returns the commit's short id."""
        self.git("commit", "-q", "--allow-empty", "-m", "work", age=age)
        return self.git("rev-parse", "HEAD")[:7]

    def add(self, *files, age=5):
        for file in files:
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / file).write_text("".join(f"line {n} of {file}\n" for n in range(20)))
        self.git("--literal-pathspecs", "add", "--", *files)
        return self.commit(age)

    def delete(self, *files, age=5):
        self.git("--literal-pathspecs", "rm", "-qr", "--", *files)
        return self.commit(age)

    def rename(self, old, new, age=5):
        (self.folder / new).parent.mkdir(parents=True, exist_ok=True)
        self.git("mv", old, new)
        return self.commit(age)
