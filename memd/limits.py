"""The fixed limits. Those that a user can change are in `config.settings`."""

FILE_BYTES = 4 * 2**20
REQUEST_BYTES = 16 * 2**20
REQUEST_CHANGES = 10_000
REQUEST_NESTING = 32
"""How deeply the arrays and objects in a request may nest."""
STORE_FILES = 100_000
CONNECTIONS = 1024
ID_CHARS = 100
KEPT_VERSIONS = 20
"""How many of a file's latest versions are kept, however old they are."""
WAIT_SECONDS = 6.0
"""How long a write waits, by default, for a file that is leased or being written."""
LEASE_SECONDS = 24 * 3600.0
"""The longest lease that a client may ask for."""
MCP_IDLE_SECONDS = 60.0
"""How long the MCP host stays once its last session has ended."""
NO_BUDGET = 2**31 - 1
"""Each limit of the index, if another program generates it or an agent loads it whole."""

MARK = 80
"""The percentage of the line or character limit at which Claude Code tells its model to trim the index."""
TARGET = 70
"""The percentage of the budget that it tells the model to trim to."""
