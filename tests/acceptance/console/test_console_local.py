"""The console of a `local` server."""

from playwright.sync_api import expect

from harness import BINARY


def greet(name: str) -> str:
    """Greet someone by name."""
    return f"Hello, {name}"


def test_its_link_signs_in_and_leaves_the_key_out_of_the_address(browser, toolyard_local, monkeypatch):
    monkeypatch.setenv("TOOLYARD_BIN", str(BINARY))
    yard = toolyard_local([greet])
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(yard.console_url)
        page.get_by_role("link", name="Tools", exact=True).click()
        expect(page.get_by_text("greet").first).to_be_visible()
        assert yard.api_key not in page.url
