"""`python -m memd.service`, in a checkout's root, writes the files in systemd/ and launchd/."""

from pathlib import Path

from memd.service import units

if __name__ == "__main__":
    for name, text in units.generic().items():
        Path(name).write_bytes(text)
