"""Reading a thread: its transcript, timeline, state and files."""

import base64
import struct
import zlib
from urllib.parse import quote

from playwright.sync_api import expect

from harness import call
from harness.console_pages import region, say

MARKUP = "<b>bold</b><script>document.title = 1</script>"


def png(width):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(width + 1))) + chunk(b"IEND", b"")
    )


def test_a_transcript_in_another_providers_format_reads_in_order(visit, server):
    say(server, "sums", {"role": "user", "content": "What is 2 and 3?"})
    use = {"type": "tool_use", "id": "toolu_1", "name": "add", "input": {"a": 2, "b": 3}}
    message = {"role": "assistant", "content": [{"type": "text", "text": "Let me add."}, use]}
    server.http.post("/v1/threads/sums/execute", json={"message": message}).raise_for_status()
    page = visit(server, "threads")
    page.get_by_role("link", name="sums").click()
    messages = region(page, "Transcript").get_by_role("article")
    expect(messages).to_contain_text(["What is 2 and 3?", 'Let me add.add{"a": 2, "b": 3}', "add5"])


def test_a_long_transcript_comes_a_page_at_a_time(visit, server):
    say(server, "long", *({"type": "human", "content": f"line {number}"} for number in range(230)))
    page = visit(server, "threads/long")
    messages = region(page, "Transcript").get_by_role("article")
    expect(messages).to_have_count(200)
    page.get_by_role("button", name="Later messages").click()
    expect(messages).to_have_count(230)
    expect(messages.last).to_contain_text("line 229")


def test_the_timeline_puts_calls_that_ran_in_turn_end_to_end(visit, server):
    server.execute(call("nap"), call("nap"), call("add", a=1), thread="naps")
    timeline = region(visit(server, "threads/naps"), "Timeline")
    expect(timeline.locator(".bar")).to_have_count(3)
    first, second, _ = (bar.bounding_box() for bar in timeline.locator(".bar").all())
    assert second["x"] >= first["x"] + first["width"] - 1
    expect(timeline.get_by_text("invalid_arguments")).to_be_visible()


def test_state_changes_name_the_tool_that_made_them(visit, server):
    server.execute(call("echo", text="first"), thread="notes")
    server.execute(call("echo", text="second"), thread="notes")
    page = visit(server, "threads/notes/state")
    expect(region(page, "Now")).to_contain_text('{"said": "second"}')
    versions = region(page, "Changes").get_by_role("article")
    expect(versions).to_contain_text(["first", 'profile.saidset by echo"second"'])


def test_images_show_in_results_and_in_files(visit, server):
    server.http.put("/v1/threads/art/files/work/plots/line.png", content=png(7)).raise_for_status()
    server.execute(call("read_file", file_path="/plots/line.png"), thread="art")
    page = visit(server, "threads/art")
    expect(region(page, "Transcript").get_by_role("img")).to_have_js_property("naturalWidth", 7)
    page.get_by_role("link", name="Files").click()
    page.get_by_text("plots/", exact=True).click()
    page.get_by_text("line.png").click()
    expect(page.get_by_role("img", name="line.png")).to_have_js_property("naturalWidth", 7)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download line.png").click()
    assert download.value.path().read_bytes() == png(7)


def test_markup_is_text_in_every_view_of_a_thread(visit, server):
    thread = "<b>a thread? #1"
    address = quote(thread, safe="")
    linked = {"type": "image_url", "image_url": {"url": f"{server.url}/linked.png"}}
    say(server, address, {"type": "human", "content": [{"type": "text", "text": MARKUP}, linked]})
    write = call("write_file", file_path="/<b>page #1.html", content=MARKUP)
    server.execute(call("echo", text=MARKUP), write, thread=address)
    page = visit(server, f"threads/{address}")
    expect(page.get_by_role("heading", level=1)).to_have_text(thread)
    elements = page.locator("main :is(b, script, img)")

    expect(region(page, "Transcript").get_by_role("article")).to_contain_text([MARKUP] * 3)
    expect(region(page, "Timeline")).to_contain_text(MARKUP)
    expect(elements).to_have_count(0)
    page.get_by_role("link", name="State").click()
    expect(region(page, "Changes")).to_contain_text(MARKUP)
    expect(elements).to_have_count(0)
    page.get_by_role("link", name="Files").click()
    page.get_by_text("<b>page #1.html").click()
    expect(page.locator("main pre")).to_have_text(MARKUP)
    expect(elements).to_have_count(0)


def test_an_svg_that_a_call_made_is_a_picture_and_not_part_of_the_page(visit, server):
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><rect width="9" height="9"/></svg>'
    server.execute(call("write_file", file_path="/chart.svg", content=svg), thread="drawn")
    page = visit(server, "threads/drawn")
    picture = region(page, "Timeline").get_by_role("img")
    expect(picture).to_have_js_property("naturalWidth", 9)
    assert (
        picture.get_attribute("src") == f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    )
    expect(page.locator("main svg")).to_have_count(0)


def test_a_thread_that_does_not_exist_says_so_until_it_does(visit, server):
    page = visit(server, "threads/soon")
    expect(page.get_by_role("alert")).to_have_text(server.http.get("/v1/threads/soon").json()["detail"])
    say(server, "soon", {"type": "human", "content": "Here now."})
    page.get_by_role("button", name="Refresh").click()
    expect(region(page, "Transcript")).to_contain_text("Here now.")
