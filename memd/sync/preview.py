"""What the first sync with the owner's remote would push and pull. Nothing is changed. All of it blocks."""

from memd import results
from memd.projects.known_stores import Known
from memd.store import Store
from memd.store.model import layout
from memd.sync import trees
from memd.sync.addresses import shown
from memd.sync.membership import LeftAlone, Member
from memd.sync.mirror import Mirror
from memd.sync.trees import Files


def blank(store: str, path: str, remote: str, name: str = "") -> results.SyncedStore:
    return {
        "store": store,
        "path": path,
        "remote": shown(remote),
        "name": name,
        "ok": True,
        "seq": 0,
        "pulled": [],
        "pushed": [],
        "conflicts": [],
        "problems": [],
    }


def of_store(store: Store, mirror: Mirror, member: Member | LeftAlone) -> results.SyncedStore:
    result = blank(store.info.name, store.info.root, mirror.remote)
    if isinstance(member, LeftAlone):
        return result | {"left_alone": member.why}
    store.refresh()
    snapshot = store.snapshot()
    ours = trees.BlobIds().of(snapshot.catalog, snapshot.read, mirror)
    theirs = _files(mirror, member.name, notebook=store.folder.notebook)
    pushed = [] if store.info.settings.read_only else _lacking(ours, theirs)
    return result | {"name": member.name, "pushed": pushed, "pulled": _lacking(theirs, ours)}


def of_missing(store: Known, mirror: Mirror, name: str) -> results.SyncedStore:
    pulled = _lacking(_files(mirror, name, notebook=False), {})
    return blank(store.name, store.path, mirror.remote, name) | {"pulled": pulled}


def _files(mirror: Mirror, name: str, *, notebook: bool) -> Files:
    head = mirror.read_heads().get(name)
    return trees.read_tree(mirror, head, notebook, {}).files if head else {}


def _lacking(files: Files, other: Files) -> list[str]:
    return [layout.id_of(path) for path, id in sorted(files.items()) if other.get(path) != id]
