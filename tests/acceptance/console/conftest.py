"""A real browser on the console of a real server."""

import shutil
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect, sync_playwright

from harness.console_pages import KEYS, WORKER

expect.set_options(timeout=20_000)


# Playwright runs an event loop in this thread, which must be gone before other folders' tests start theirs.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not installed; scripts/test installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def config():
    return yaml.safe_load(Path(__file__).with_name("toolyard.yaml").read_text())


@pytest.fixture(scope="module")
def server(serve_module, config):
    return serve_module(config)


@pytest.fixture(scope="module")
def locked(serve_module, config):
    return serve_module(config | {"auth": {"keys": KEYS, "secret_context": ["token"]}}, key=WORKER)


@pytest.fixture
def visit(browser):
    """Opens a view. The test fails if the page throws, breaks its security policy or asks another host."""
    contexts, faults = [], []

    def open_view(server, route, key=None, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        own = (server.url + "/", "data:", "blob:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        if key:
            page.goto(f"{server.url}/healthz")
            page.evaluate("key => sessionStorage.setItem('toolyard.key', key)", key)
        page.goto(f"{server.url}/console#/{route}")
        return page

    yield open_view
    for context in contexts:
        context.close()
    assert not faults
