"""The page in headless Chromium. It is served from this process, so that every request is recorded."""

import json
import os
import re
import shutil
import subprocess
import threading
from html import unescape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium is on PATH")

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# The page allows no script, so a parent page measures it, at desktop and mobile widths.
PARENT_HTML = """<!DOCTYPE html><link rel=icon href="data:,">
<iframe src="/report" width=1100></iframe><iframe src="/report" width=390></iframe><pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify([0, 1].map(n => {
  const page = frames[n].document, root = page.documentElement;
  return {
    title: page.title,
    drawn: [...page.images].map(image => image.naturalWidth > 0),
    overflow: root.scrollWidth - root.clientWidth,
    injected: page.querySelectorAll("b, script").length,
    cells: [...page.querySelectorAll("td")].map(cell => cell.innerText),
    deadLinks: [...page.links].filter(link => !page.getElementById(link.hash.slice(1))).length,
    addresses: [...page.querySelectorAll("[src], [href]")]
      .map(e => e.getAttribute("src") ?? e.getAttribute("href"))
      .filter(address => !/^(data:|#)/.test(address)),
  };
}));
</script>"""


def run_chromium(directory, *arguments):
    sandbox_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [
        CHROMIUM,
        *FLAGS.split(),
        *sandbox_flags,
        f"--user-data-dir={directory / 'profile'}",
        *arguments,
    ]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=180).stdout


def test_the_page_is_self_contained_and_fits_the_viewport(sweep_page, tmp_path):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write((PARENT_HTML if self.path == "/" else sweep_page.html).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            dom = run_chromium(tmp_path, "--dump-dom", f"http://127.0.0.1:{server.server_port}/")
        finally:
            server.shutdown()

    assert set(requests) == {"/", "/report"}
    for measured in json.loads(unescape(re.search("<pre>(.*)</pre>", dom)[1])):
        assert measured["title"] == "Predicting circulatory failure within 8 h"
        assert measured["drawn"] == [True] * len(sweep_page.figures) != []
        assert (measured["overflow"], measured["injected"], measured["deadLinks"], measured["addresses"]) == (
            0,
            0,
            0,
            [],
        )
        assert any(cell.startswith("<b>北京<script>") for cell in measured["cells"])


def test_the_page_prints(sweep_page, tmp_path):
    run_chromium(tmp_path, f"--print-to-pdf={tmp_path / 'page.pdf'}", f"file://{sweep_page.path}")
    assert 3 < len(re.findall(rb"/Type /Page\b", (tmp_path / "page.pdf").read_bytes())) < 15
