"""Run the README's spec, and put its output and a picture of its report in the README."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
README = HERE.parents[1] / "README.md"
PROMPT = "$ priorsweep run signup.toml\n"
WINDOW = "860,836"  # in pixels: the width of the report's text, and its first screen


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        sys.exit("The picture needs chromium on the PATH.")
    text = README.read_text()
    spec = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)[0]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "signup.toml").write_text(spec)
        command = [str(Path(sys.executable).with_name("priorsweep")), "run", "signup.toml"]
        output = subprocess.check_output(command, cwd=folder, text=True)
        flags = [
            *("--headless", "--disable-gpu", "--hide-scrollbars", "--no-first-run"),
            *("--disable-background-networking", "--disable-component-update"),
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            f"--user-data-dir={folder / 'profile'}",
            f"--window-size={WINDOW}",
            f"--screenshot={HERE / 'report.png'}",
        ]
        page = (folder / "results/signup/report.html").as_uri()
        subprocess.run([chromium, *flags, page], check=True, capture_output=True)
    before, _, rest = text.partition(PROMPT)
    README.write_text(f"{before}{PROMPT}{output.strip()}\n{rest[rest.index('```') :]}")


if __name__ == "__main__":
    main()
