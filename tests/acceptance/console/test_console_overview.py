"""The opening screen and the history of calls."""

import re

import pytest
from playwright.sync_api import expect

from harness import call, wait_for
from harness.console_pages import APPROVER, OPERATOR, WORKER, as_user, ask, card, press, region
from harness.operations import Issuer

MARKUP = "<b>bold</b>"


@pytest.fixture(scope="module")
def busy(locked):
    """A tenant whose own call failed, and then an end user's, far up a long thread."""
    locked.execute(call("add", a=1, b=2), call("nap"), call("add", a=MARKUP, b=1), thread="chat")
    zoe = {"thread": "chat", "headers": as_user("zoë")}
    for number in range(45):
        locked.execute(call("add", a=number, b=101 if number == 12 else 1), **zoe)
    ask(locked, call("pay", account=1, amount=77), thread="bill", headers=as_user("田中"))
    return locked


def found(page):
    return region(page, "Calls found").get_by_role("article")


def test_it_opens_on_what_waits_what_failed_and_each_tools_figures(visit, busy):
    page = visit(busy, "", key=OPERATOR)
    expect(region(page, "Waiting")).to_contain_text("for 田中")
    failures = region(page, "Failed lately").get_by_role("article")
    expect(failures).to_contain_text(["for zoë", "invalid_arguments"])
    row = page.get_by_role("row", name="add")
    expect(row.get_by_role("cell")).to_contain_text(["47", "2 (4%)", "", "ms", "ms", ""])
    expect(row.get_by_role("img", name=re.compile("Calls to add.*calls: 47.*errors: 2"))).to_be_visible()
    expect(row.get_by_role("img", name="Latency of add")).to_be_visible()
    row.get_by_role("link", name="2 (4%)").click()
    expect(found(page)).to_have_count(2)


def test_the_period_is_chosen_and_kept_over_a_reload(visit, busy):
    page = visit(busy, "overview", key=OPERATOR)
    for period in ["15 min", "1 hour", "30 days", "7 days"]:
        page.get_by_role("link", name=period).click()
        expect(page.get_by_text(f"48 calls and 2 errors in {period}")).to_be_visible()
    page.reload()
    expect(page.get_by_role("link", name="7 days")).to_have_attribute("aria-current", "true")
    expect(page.get_by_role("img", name="Calls to add").locator(".step")).to_have_count(28)


def test_a_server_without_calls_says_so(visit, server):
    page = visit(server, "")
    for words in ["Nothing is waiting", "Nothing failed", "No calls in this period"]:
        expect(page.get_by_text(words)).to_be_visible()


def test_one_click_reaches_a_failed_call_far_up_an_end_users_thread(visit, busy):
    page = visit(busy, "", key=OPERATOR)
    region(page, "Failed lately").get_by_role("article").first.click()
    for _ in ["after the click", "after a reload"]:
        for column in ["Timeline", "Transcript"]:
            marked = region(page, column).locator("[aria-current]")
            expect(marked).to_contain_text('{"a": 12, "b": 101}')
            expect(marked).to_be_in_viewport()
        page.reload()


def test_one_click_reaches_a_waiting_calls_card(visit, busy):
    page = visit(busy, "", key=OPERATOR)
    region(page, "Waiting").get_by_role("link", name="pay").click()
    expect(page.get_by_role("article", name="Batch")).to_be_focused()


def test_a_key_that_only_approves_reaches_the_call_without_the_transcript(visit, busy):
    page = visit(busy, "", key=APPROVER)
    region(page, "Failed lately").get_by_role("link", name="add in chat").first.click()
    expect(region(page, "Timeline").locator("[aria-current]")).to_contain_text('"b": 101')
    expect(page.get_by_text("Only the timeline is shown")).to_be_visible()


def test_a_key_that_cannot_approve_sees_its_own_space(visit, busy):
    page = visit(busy, "", key=WORKER)
    expect(region(page, "Failed lately").get_by_role("article")).to_have_count(1)
    expect(page.get_by_text("3 calls and 1 error")).to_be_visible()
    expect(region(page, "Waiting")).to_contain_text("Nothing is waiting")


def test_an_end_users_token_reaches_its_own_failure(visit, serve, config):
    with Issuer() as issuer:
        token = issuer.token()
        server = serve(config | {"auth": {"jwt": issuer.settings()}}, key=token)
        server.execute(call("add", a=1), thread="chat")
        page = visit(server, "", key=token)
        region(page, "Failed lately").get_by_role("link", name="add in chat").click()
        expect(region(page, "Transcript").locator("[aria-current]")).to_contain_text('{"a": 1}')


def test_a_failed_job_is_reached_in_the_thread_that_started_it(visit, serve):
    script = 'await rt.sleep(200); throw new ToolError("No paper.")'
    report = {"description": "Print a report.", "background": True, "script": script}
    server = serve({"toolkits": {"jobs": {"kind": "jobs"}}, "tools": {"report": report}})
    server.execute(call("report"), thread="office")
    wait_for(lambda: server.http.get("/v1/calls?status=error").json()["calls"])
    page = visit(server, "")
    region(page, "Failed lately").get_by_role("link", name="report in office").click()
    expect(region(page, "Timeline").locator("[aria-current]")).to_contain_text("No paper.")
    expect(region(page, "Transcript").locator("[aria-current]")).to_contain_text("report")
    press(region(page, "Transcript"), "Show in timeline")
    expect(region(page, "Timeline").locator("[aria-current]")).to_contain_text("Goes on as the job")


def test_a_failure_without_a_thread_opens_among_the_calls(visit, serve, config):
    server = serve(config)
    batch = ask(server, call("pay", account=5, amount=6))
    page = visit(server, "approvals")
    press(card(page, batch), "Reject")
    press(page, "Reject call")
    expect(card(page, batch)).to_contain_text("1 of 1 failed")
    page.get_by_role("link", name="Overview").click()
    region(page, "Failed lately").get_by_role("link", name="pay").click()
    expect(found(page).get_by_text('{"account": 5, "amount": 6}')).to_be_visible()


def test_the_filters_of_calls_are_in_the_address(visit, busy):
    page = visit(busy, "calls", key=OPERATOR)
    expect(found(page)).to_have_count(49)
    page.get_by_label("Tool", exact=True).fill("add")
    page.get_by_label("Status").select_option("error")
    expect(found(page)).to_have_count(2)
    page.get_by_label("For user").fill("zoë")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"#/calls\?tool=add&status=error&user=zo%C3%AB$"))
    page.reload()
    expect(found(page)).to_contain_text(["for zoë"])
    expect(found(page)).to_have_count(1)
    expect(page.get_by_label("Status")).to_have_value("error")
    page.go_back()
    expect(found(page)).to_have_count(2)
    found(page).last.locator("summary").click()
    expect(found(page).last.get_by_text(f'"a": "{MARKUP}"')).to_be_visible()
    expect(page.locator("main b")).to_have_count(0)


def test_a_filter_that_does_not_parse_is_explained(visit, busy):
    page = visit(busy, "calls?since=yesterday", key=OPERATOR)
    expect(page.get_by_role("alert")).to_contain_text("`since` must be a time")


def test_every_error_code_can_be_chosen(visit, server):
    codes = server.http.get("/openapi.json").json()["components"]["schemas"]["ErrorCode"]["enum"]
    options = visit(server, "calls").get_by_label("Error code").locator("option")
    expect(options).to_have_count(len(codes) + 1)
    assert set(options.all_text_contents()) == {"Any", *codes}
