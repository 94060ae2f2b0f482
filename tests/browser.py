"""A real browser."""

import shutil

import pytest

from tests.needs import missing

_LOOPBACK = ("127.0.0.1", "localhost")


@pytest.fixture(scope="module")
def browser():
    """The system's Chromium, in which no name but loopback resolves."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        missing("chromium")
    rules = ", ".join(["MAP * ~NOTFOUND", *(f"EXCLUDE {host}" for host in _LOOPBACK)])
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(
            executable_path=program, args=[f"--host-resolver-rules={rules}", "--no-proxy-server"]
        )
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    yield context.new_page()
    context.close()
