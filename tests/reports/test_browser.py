"""Every example's report in headless Chromium, at a phone's width."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"),
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
MEASURE = """<link rel="icon" href="data:,"><pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map(({name, contentDocument: page}) => [name, {
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    drawn: [...page.images].filter(image => image.naturalWidth > 0 && image.alt).length,
  }])))
</script>"""

pytestmark = pytest.mark.skipif(
    not CHROMIUM and not os.environ.get("CI"), reason="chromium is not on the PATH"
)


def browse(pages: dict[str, str], profile) -> tuple[subprocess.CompletedProcess, list[str]]:
    """Serve the pages on the loopback and open "/". Gives the browser's output and requests."""
    requested = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested.append(self.path)
            self.send_response(200 if self.path in pages else 404)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(pages.get(self.path, "").encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        command = [CHROMIUM, *FLAGS, f"--user-data-dir={profile}", "--dump-dom", url]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        finally:
            server.shutdown()
    return done, requested


def test_reports_need_no_network_fit_a_phone_and_draw_every_figure(gallery, tmp_path):
    assert CHROMIUM, "CI must install chromium"
    pages = {f"/{stem}": report.read("report.html") for stem, report in gallery.items()}
    frames = (f'<iframe name="{stem}" src="/{stem}" width="400"></iframe>' for stem in gallery)
    pages["/"] = MEASURE + "".join(frames)
    browser, requested = browse(pages, tmp_path)
    assert json.loads(html.unescape(re.search("<pre>(.*?)</pre>", browser.stdout)[1])) == {
        stem: {"overflow": 0, "drawn": len(report.figures)} for stem, report in gallery.items()
    }
    assert sorted(requested) == sorted(pages)
    assert ":CONSOLE" not in browser.stderr  # where a blocked or failed request would show
