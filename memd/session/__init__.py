"""What one agent session sees: its scopes, its brief, its handoff, and the trace of what it used."""
