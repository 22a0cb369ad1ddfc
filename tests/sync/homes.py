"""One owner's machines, each a home with a daemon, which sync everything through one remote."""

import contextlib

from tests import prelude
from tests.boundaries.home import Home

SPELLINGS = (
    "git@example.com:Owner/{}.git",
    "https://token@example.com/owner/{}/",
    "ssh://git@example.com:2222/owner/{}.git",
)
NO_ROUNDS = "import memd.daemon.syncer as syncer\nsyncer._CHECK_SECONDS = 900\n"
"""So that a test says when each machine syncs."""


class Machine(Home):
    def __init__(self, number):
        super().__init__()
        self.number = number

    def boot(self, code=NO_ROUNDS):
        self.start(env=prelude.install(self.home / "patch", code))
        return self

    def clone(self, name, origin=None):
        """A checkout at a path, and with a spelling of its remote, that no other machine has."""
        return self.project(f"code{self.number}/{name}", origin=origin or SPELLINGS[self.number].format(name))

    def owner(self, folder, method, **params):
        return self.client().call(method, cwd=str(folder), **params)

    def saves(self, folder, *ids):
        adds = [{"op": "add", "id": id, "title": id, "hook": f"hook of {id}"} for id in ids]
        return self.owner(folder, "commit", changes=adds)

    def sync(self, remote=None, **params):
        result = self.client().call("sync_everywhere", remote=remote, yes=True, cwd=str(self.home), **params)
        return {each["store"]: each for each in result["stores"]}

    def notes(self, folder):
        return {path.stem for path in self.memory_of(folder).glob("*.md")} - {"MEMORY"}

    def waiting(self):
        return {each["id"] for each in self.client("user").call("accept")["waiting"]}


@contextlib.contextmanager
def machines(count, code=NO_ROUNDS):
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Machine(number)).boot(code) for number in range(count)]
