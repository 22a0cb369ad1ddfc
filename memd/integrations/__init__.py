"""Adapters that give agent frameworks a memd store. Each module needs the extra of the same name."""
