"""Makes docs/report.png from the example store: python examples/report_picture.py. It needs Chromium."""

import shutil
import subprocess
import sys
from pathlib import Path

from demo import throw_away_home

PICTURE = Path(__file__).resolve().parents[1] / "docs/report.png"


def main(picture: Path) -> None:
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser:
        sys.exit("Install Chromium, which takes the picture.")
    with throw_away_home() as demo:
        demo.start_daemon()
        page = Path(demo.ask("report", str(demo.home / "report.html"))["path"])
        page.write_text(demo.as_shown(page.read_text(encoding="utf-8")), encoding="utf-8")
        # The page is our own, and root cannot use Chromium's sandbox.
        options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1100,820"]
        command = [browser, *options, f"--screenshot={picture}", page.as_uri()]
        subprocess.run(command, env=demo.env, check=True, capture_output=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else PICTURE)
