import json

import pytest

from tests.boundaries.home import Home
from tests.hooks.replay import Session, event

CLAIM = "staging is on port 8080"
FILES = {
    "MEMORY.md": "# Memory\n- [Deploys](deploy.md) — Staging is on  port 8080\n"
    "- [Tests](tests.md) — how to test\n",
    "deploy.md": f"---\ndescription: {CLAIM}\n---\nDeploy with make.\n"
    "Note that staging is on\nport 8080, for now.\n",
    "tests.md": "Run pytest. The proxy is on port 80801.\n",
}


class Shop:
    """A repository and its memory, in which a false claim stands in several places."""

    def __init__(self, home):
        self.home = home
        self.folder = home.project("shop", {"CLAUDE.md": "# Shop\n\n**Staging** is on port 8080.\n"}, FILES)
        self.root = home.memory_of(self.folder)
        self.client = home.client(self.root)
        self.client.init()

    def session(self, name):
        session = Session(self.home, name, self.folder, transcript_path=f"/transcripts/{name}.jsonl")
        session.opening = self.hook(session, "SessionStart", source="startup")
        return session

    def hook(self, session, name, **fields):
        """The hook's whole output."""
        sent = event(name, session.name, self.folder, **session.extra | fields)
        return self.home.client().call("hook", event=sent)["output"] or {}

    def run(self, *args):
        done = self.home.memctl(*args, cwd=self.folder)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def json(self, *args):
        return json.loads(self.home.memctl(*args, "--json", cwd=self.folder).stdout)

    def origin(self, phrase):
        return self.json("why", phrase)["lines"][0]["origin"]


@pytest.fixture
def shop():
    with Home() as home:
        home.start()
        yield Shop(home)
