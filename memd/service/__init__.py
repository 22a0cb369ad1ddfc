"""systemd and launchd: their unit files, and the commands that control them."""
