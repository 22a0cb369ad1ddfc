"""An engine over rigs, which are its scopes from the narrowest on."""

from memd import protocol
from memd.config.settings import RecallSettings
from memd.search.engine import Engine
from memd.session.scopes import Scope


def note(description, body="", **keys):
    header = "".join(f"{key}: {value}\n" for key, value in {"description": description, **keys}.items())
    return f"---\n{header}---\n\n{body}\n"


class Searcher:
    def __init__(self, *rigs, **settings):
        self.rigs = rigs
        self.engine = Engine(RecallSettings(**settings), rigs[0].log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.engine.close()

    @property
    def scopes(self):
        return [Scope(kind, rig.store) for kind, rig in zip(("project", "user"), self.rigs, strict=False)]

    def search(self, query, **params):
        return self.engine.search(self.scopes, protocol.Search(query=query, **params))

    def ids(self, query, **params):
        return [hit["id"] for hit in self.search(query, **params)["hits"]]

    def context(self, id, query=None):
        return self.engine.context(self.rigs[0].store, protocol.Context(id=id, query=query))

    def neighbours(self, id):
        return [each["id"] for each in self.engine.neighbours(self.rigs[0].store, id)[0]]

    def pointers(self, prompt, given=()):
        return [hit["id"] for hit in self.engine.pointers(self.scopes, prompt, lambda _, id: id in given)]
