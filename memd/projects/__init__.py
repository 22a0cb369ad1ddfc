"""Which stores there are, and which of them a session or a command means. Nothing here needs a daemon.

Rules:

1. A session has one project, which `sessions` settles at its start. Nothing falls back to another store.
2. Opening or reading a folder never changes which store a project has.
3. Likeness may suggest a merge (`stranded`). Only the very same folder keeps its history (`moved_stores`).
4. A repository is not the owner: `trust` says what its settings and symlinks may reach.
5. `listing.list_stores` is the one list of stores, and leaves out those of excluded projects.
"""
