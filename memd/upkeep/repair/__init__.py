"""The repairs: `sweep`, `compact` and `migrate`."""
