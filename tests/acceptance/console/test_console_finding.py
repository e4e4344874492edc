"""Finding a thread, seeing what went wrong in it, and keeping one's place."""

import json
import re

import pytest
from playwright.sync_api import expect

from harness import call, formats
from harness.console_pages import OPERATOR, as_user, ask, press, region, say

LINK = "https://pictures.example/cat.png"
PDF = "application/pdf"


def names(page, noun):
    return page.get_by_role("navigation", name=f"All {noun}").get_by_role("link").locator(".name")


def test_threads_are_newest_first_with_a_search_and_a_filter_for_failures(visit, locked):
    locked.execute(call("add", a=1), thread="b-broken")
    locked.execute(call("add", a=1), thread="theirs", headers=as_user("zoë"))
    for thread in ["a-fine", "c-fine"]:
        locked.execute(call("add", a=1, b=1), thread=thread)
    page = visit(locked, "threads", key=OPERATOR)
    expect(names(page, "threads")).to_have_text(["c-fine", "a-fine", "b-broken"])
    expect(page.get_by_role("link", name="b-broken")).to_contain_text("failed")
    page.get_by_label("Filter threads").fill("fine")
    expect(names(page, "threads")).to_have_text(["c-fine", "a-fine"])
    page.get_by_label("Filter threads").fill("")
    page.get_by_label("Only with failures").check()
    expect(names(page, "threads")).to_have_text(["theirs", "b-broken"])
    page.get_by_role("link", name="theirs").click()
    expect(region(page, "Timeline").locator("[aria-current]")).to_contain_text("invalid_arguments")
    page.reload()
    expect(names(page, "threads")).to_have_text(["theirs", "b-broken"])
    page.get_by_label("Only with failures").uncheck()
    expect(names(page, "threads")).to_have_text(["theirs"])
    page.get_by_label("For user").fill("")
    page.keyboard.press("Enter")
    expect(names(page, "threads")).to_have_text(["c-fine", "a-fine", "b-broken"])


def test_the_search_finds_a_thread_that_is_not_among_the_newest(visit, server):
    for thread in ["oldest", *range(200)]:
        say(server, thread, "Hello.")
    page = visit(server, "threads")
    expect(names(page, "threads")).to_have_count(200)
    page.get_by_label("Filter threads").fill("old")
    expect(names(page, "threads")).to_have_text(["oldest"])


def test_a_failed_call_stands_out_and_leads_to_itself_in_the_other_column(visit, server):
    # Some models give every call the same id.
    for second in (1, 101, 3):
        server.execute(call("add", a=7, b=second) | {"id": "call_0"}, thread="sums")
    page = visit(server, "threads/sums")
    transcript, timeline = region(page, "Transcript"), region(page, "Timeline")
    failed = timeline.get_by_role("article").nth(1)
    expect(failed.locator(".badge")).to_have_text(["1 of 1 failed"])
    expect(failed.get_by_text('{"a": 7, "b": 101}')).to_be_visible()
    expect(failed.get_by_text("Invalid arguments for `add`")).to_be_visible()
    press(failed, "Show in transcript")
    expect(transcript.locator("[aria-current]")).to_contain_text('"b": 101')
    transcript.get_by_text('{"a": 7, "b": 3}').click()
    transcript.get_by_role("button", name="Show in timeline").last.click()
    expect(timeline.locator("[aria-current]")).to_contain_text('"b": 3')


@pytest.mark.parametrize("format", formats.FORMATS)
def test_every_formats_calls_results_and_failures_are_read(visit, server, format):
    made = [formats.Call(f"c{b}", "add", formats.carried(format, {"a": 2, "b": b})) for b in (3, 101)]
    say(server, format, formats.user(format, "Add these."))
    body = {"message": formats.message(format, *made), "format": format}
    formats.post(server, body, f"/v1/threads/{format}/execute")
    page = visit(server, f"threads/{format}")
    messages = region(page, "Transcript").get_by_role("article")
    turn = re.compile(r'^Assistant.*On it\.add\{"a": 2, "b": 3\}.*"b": 101')
    expect(messages).to_have_text(["UserAdd these.", turn, "Result ofadd5", re.compile("adderrorERROR: ")])
    press(region(page, "Timeline").locator(".lane.failed"), "Show in transcript")
    expect(region(page, "Transcript").locator("[aria-current]")).to_contain_text('"b": 101')


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


UNCOMMON = {
    "anthropic": [
        user(
            {
                "type": "document",
                "title": "terms.pdf",
                "source": {"type": "base64", "media_type": PDF, "data": "AAAA"},
            },
            {"type": "image", "source": {"type": "url", "url": LINK}},
        ),
        assistant({"type": "thinking", "thinking": "Let me see.", "signature": "s"}),
    ],
    "openai": [
        user(
            {"type": "file", "file": {"filename": "terms.pdf", "file_data": f"data:{PDF};base64,AAAA"}},
            {"type": "image_url", "image_url": {"url": LINK}},
        ),
        {"role": "assistant", "content": None, "reasoning_content": "Let me see.", "refusal": "I cannot."},
    ],
    "openai-responses": [
        user(
            {"type": "input_file", "filename": "terms.pdf", "file_id": "f1"},
            {"type": "input_image", "image_url": LINK},
        ),
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Let me see."}]},
        {"type": "message"} | assistant({"type": "refusal", "refusal": "I cannot."}),
    ],
    "gemini": [
        {
            "role": "user",
            "parts": [
                {"fileData": {"mimeType": PDF, "fileUri": "gs://terms.pdf"}},
                {"fileData": {"mimeType": "image/png", "fileUri": LINK}},
            ],
        },
        {"role": "model", "parts": [{"text": "Let me see.", "thought": True}]},
    ],
    "bedrock": [
        user(
            {"document": {"name": "terms.pdf", "format": "pdf", "source": {"bytes": "AAAA"}}},
            {"image": {"format": "png", "source": {"s3Location": {"uri": LINK}}}},
        ),
        assistant({"reasoningContent": {"reasoningText": {"text": "Let me see."}}}),
    ],
    "vercel": [
        user(
            {"type": "file", "filename": "terms.pdf", "mediaType": PDF, "data": "AAAA"},
            {"type": "image", "image": LINK},
        ),
        assistant({"type": "reasoning", "text": "Let me see."}),
    ],
}


@pytest.mark.parametrize("format", UNCOMMON)
def test_refusals_thinking_documents_and_links_to_images_are_shown(visit, server, format):
    body = {"messages": UNCOMMON[format], "format": format}
    formats.post(server, body, f"/v1/threads/rich-{format}/messages")
    transcript = region(visit(server, f"threads/rich-{format}"), "Transcript")
    expect(transcript).to_contain_text(re.compile(f"Document.*terms.pdf.*Image.*{LINK}"))
    transcript.get_by_text("Thinking").click()
    expect(transcript.get_by_text("Let me see.")).to_be_visible()
    if format.startswith("openai"):
        expect(transcript).to_contain_text("RefusalI cannot.")


def test_a_reload_keeps_the_filter_the_pages_and_the_scroll(visit, server):
    say(server, "lengthy", *(f"line {number}" for number in range(230)))
    page = visit(server, "threads")
    page.get_by_label("Filter threads").fill("length")
    page.get_by_role("link", name="lengthy").click()
    press(page, "Later messages")
    page.get_by_text("line 215").scroll_into_view_if_needed()
    page.reload()
    expect(page.get_by_text("line 215")).to_be_in_viewport()
    expect(page.get_by_label("Filter threads")).to_have_value("length")


def test_tools_and_their_tiles_are_filtered_by_a_tag_as_it_is_shown(visit, server):
    page = visit(server, "tools")
    page.get_by_label("Filter tools").fill("#arithmetic")
    for _ in ["as typed", "after a reload"]:
        expect(names(page, "tools")).to_have_text(["add"])
        expect(page.locator("#content").get_by_role("link").locator(".name")).to_have_text(["add"])
        page.reload()


def test_no_screen_overflows_a_phone(visit, locked):
    long = "x" * 120
    options = {"thread": long, "headers": as_user(long)}
    locked.execute(call("echo", text=long), call(long, text=long), **options)
    ask(locked, call("pay", account=1, amount=1, memo=long), context={"token": "a-secret"}, **options)
    page = visit(locked, "", key=OPERATOR, viewport={"width": 320, "height": 640})
    screens = {
        "overview": ".chart",
        "calls": ".record",
        "approvals": ".secrets",
        "tools/book": "form.stack select",
        f"threads/{long}?user={long}": ".lane.failed",
        f"threads/{long}/state?user={long}": ".change",
    }
    for route, landmark in screens.items():
        page.goto(f"{locked.url}/console#/{route}")
        expect(page.locator(landmark).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, route


@pytest.mark.parametrize("thread", [".", ".."])
def test_a_thread_whose_id_is_dots_is_written_and_read(visit, server, thread):
    page = visit(server, "tools/write_file")
    page.get_by_label("file_path").fill("/note.txt")
    page.get_by_label("content", exact=True).fill(f"In {thread} alone")
    page.get_by_text("Context, state and thread").click()
    page.get_by_label("Thread", exact=True).fill(thread)
    press(page, "Run")
    page.get_by_role("link", name="Open thread").click()
    for column in ["Transcript", "Timeline"]:
        expect(region(page, column)).to_contain_text(f"In {thread} alone")
    page.get_by_role("link", name="State", exact=True).click()
    expect(region(page, "Changes")).to_contain_text("v1")
    page.get_by_role("link", name="Files", exact=True).click()
    page.get_by_text("note.txt").click()
    expect(page.locator("main pre")).to_have_text(f"In {thread} alone")


def test_a_long_json_result_is_laid_out(visit, server):
    order = {"id": 2**63, "note": 'a, b: "{c}"', "items": [{"sku": "kettle", "tags": []}], "extra": {}}
    server.execute(call("echo", text=json.dumps(order, separators=(",", ":"))), thread="json")
    shown = region(visit(server, "threads/json"), "Transcript").locator(".result > pre")
    assert shown.text_content() == json.dumps(order, indent=2)
