import os
import subprocess

import pytest


class Remote:
    def __init__(self, folder, *options):
        self.path = folder / "remote.git"
        subprocess.run(["git", "init", "-q", "--bare", *options, self.path], check=True)

    def git(self, *args, input=None):
        env = {"HOME": os.environ["HOME"], "PATH": os.environ["PATH"]}
        command = [
            "git",
            f"--git-dir={self.path}",
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@example.com",
            *args,
        ]
        return (
            subprocess.run(command, env=env, input=input, check=True, capture_output=True)
            .stdout.decode()
            .strip()
        )

    def join(self, rig, name="team"):
        return rig.sync(remote=str(self.path), name=name)

    def head(self):
        return self.git("rev-parse", "memd/team")

    def paths(self):
        return set(self.git("ls-tree", "-r", "--name-only", "memd/team").split("\n"))


@pytest.fixture
def remote(tmp_path):
    return Remote(tmp_path)
