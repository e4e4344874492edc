"""The console's sources pass eslint and the type checker, and are what the binary serves."""

import subprocess

from harness import ROOT

CONSOLE = ROOT / "console"


def npm(*args):
    done = subprocess.run(["npm", *args], cwd=CONSOLE, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


def test_eslint_and_tsc_find_nothing():
    npm("ci", "--prefer-offline", "--no-audit", "--no-fund")
    npm("run", "check")


def test_the_binary_serves_every_source_file_under_a_strict_policy(server):
    page = server.http.get("/console")
    assert page.text == (CONSOLE / "index.html").read_text()
    policy = page.headers["content-security-policy"]
    assert "'self'" in policy and "unsafe" not in policy
    for file in [*CONSOLE.glob("*.js"), CONSOLE / "style.css"]:
        assert server.http.get(f"/console/{file.name}").text == file.read_text(), file.name
    assert server.http.get("/console/package.json").status_code == 404
