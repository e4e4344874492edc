"""Swagger UI at /docs."""

from playwright.sync_api import expect

KEY = "a-key-0123456789-0123456789"


def test_a_key_shows_its_tools_and_one_can_be_tried(visit, serve):
    tools = {"greet": {"description": "Greet.", "content": "Hello there."}}
    server = serve({"tools": tools, "auth": {"keys": [{"name": "backend", "key": KEY}]}})
    page = visit(server, "tools")
    page.goto(f"{server.url}/docs")
    operation = page.locator(".opblock").filter(has=page.locator('[data-path="/v1/tools/greet"]'))
    expect(page.locator('[data-path="/v1/execute"]')).to_be_visible()
    expect(operation).to_have_count(0)

    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(KEY)
    page.locator(".modal-ux button[type=submit]").click()
    page.locator(".modal-ux .btn-done").click()
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text("Hello there.")
