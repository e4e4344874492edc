"""Files from the caller's folder, sent by imported and hand-written tools."""

import os
from urllib.parse import quote

import pytest

from harness import call
from harness.imports import (
    BINARY,
    BYTES,
    FOLDER,
    FORM,
    INTEGER,
    MULTIPART,
    TEXT,
    check,
    document,
    fields,
    importing,
    parameter,
    paths,
    put_file,
    ref,
    taking,
    tools,
)

LIST = {"type": "array", "items": TEXT}
SPEC = document(
    paths(
        attach=taking(
            fields("file", file=BINARY, note=TEXT, tags=LIST, about=fields(size=INTEGER)), MULTIPART
        ),
        attach_many=taking(fields(files={"type": "array", "items": BINARY}), MULTIPART),
        attach_typed=taking(
            fields(file=BINARY), MULTIPART, encoding={"file": {"contentType": "image/x-scan"}}
        ),
        attach_composed=taking({"allOf": [ref("Upload"), fields(note=TEXT)]}, MULTIPART),
        attach_named={"parameters": [parameter("file")], **taking(ref("Upload"), MULTIPART)},
        attach_untyped=taking(fields(file={}), MULTIPART, encoding={"file": {"contentType": "image/png"}}),
        attach_or_post=taking(ref("Upload"), FORM, MULTIPART),
        raw=taking(BINARY, "application/octet-stream"),
        picture=taking({}, "image/*"),
        comment=taking(fields(note=TEXT), MULTIPART),
    ),
    Upload=fields("file", file=BINARY),
)


def by_hand(params, **http):
    http = {"source": "api", "method": "POST", "path": "/own", "files": "work", **http}
    return {"description": "Send it.", "params": params, "http": http}


OPTIONAL = {"note": "string", "tags": "array", "about": "object"}
TOOLS = {
    "own_attach": by_hand(
        {"file": "string"} | {name: {"type": kind, "required": False} for name, kind in OPTIONAL.items()},
        multipart={name: f"{{{{ args.{name} | default(none) }}}}" for name in OPTIONAL},
        upload={"file": "{{ args.file }}"},
    ),
    "own_attach_many": by_hand({"files": LIST}, upload={"files": "{{ args.files }}"}),
    "own_raw": by_hand({"body": "string"}, upload="{{ args.body }}"),
    "own_xml": by_hand(
        {"name": "string"}, body="<a>{{ args.name }}</a>", headers={"Content-Type": "application/xml"}
    ),
}
both = pytest.mark.parametrize("own", ["", "own_"], ids=["imported", "hand-written"])


@pytest.fixture(scope="module")
def server(imported_module):
    beside = {
        "tools": TOOLS,
        "toolkits": {"files": {"kind": "files", "source": "work"}},
        "limits": {"transfer": "4KiB"},
    }
    return imported_module(SPEC, files="work", beside=beside)


@both
def test_a_form_has_a_part_for_each_file_field_and_item(api, server, thread, own):
    put_file(server, thread, "in/scan.pdf", BYTES)
    args = {"file": "in/scan.pdf", "note": "Zoë\r\n", "tags": ["a", "b"], "about": {"size": 1}}
    parts = api.receives(server, call(f"{own}attach", **args), thread=thread).parts
    assert sorted(parts, key=lambda part: part[0]) == [
        ("about", '{"size":1}'),
        ("file", ("scan.pdf", "application/pdf", BYTES)),
        ("note", "Zoë\r\n"),
        ("tags", "a"),
        ("tags", "b"),
    ]


@both
@pytest.mark.parametrize(
    ("name", "received"),
    [
        ("résumé 履歴.txt", "résumé 履歴.txt"),
        ("a; b=c.txt", "a; b=c.txt"),
        ('say "hi".txt', "say %22hi%22.txt"),
    ],
)
def test_a_files_name_arrives_as_a_browser_would_send_it(api, server, thread, own, name, received):
    put_file(server, thread, quote(name), b"hi")
    request = api.receives(server, call(f"{own}attach", file=name), thread=thread)
    assert request.parts == [("file", (received, "text/plain", b"hi"))]


@both
def test_a_list_of_paths_is_a_part_for_each(api, server, thread, own):
    put_file(server, thread, "a.png", BYTES)
    put_file(server, thread, "empty", b"")
    assert api.receives(server, call(f"{own}attach_many", files=["a.png", "empty"]), thread=thread).parts == [
        ("files", ("a.png", "image/png", BYTES)),
        ("files", ("empty", "application/octet-stream", b"")),
    ]


@pytest.mark.parametrize(
    ("name", "argument", "media_type"),
    [
        ("attach_typed", "file", "image/x-scan"),
        ("attach_composed", "file", "image/png"),
        ("attach_untyped", "file", "image/png"),
        ("attach_or_post", "file", "image/png"),
        ("attach_named", "file_body", "image/png"),
    ],
)
def test_a_file_is_found_however_the_form_declares_it(api, server, thread, name, argument, media_type):
    put_file(server, thread, "a.png", BYTES)
    request = api.receives(server, call(name, **{argument: "a.png"}), thread=thread)
    assert request.parts == [("file", ("a.png", media_type, BYTES))]


@pytest.mark.parametrize(
    ("name", "media_type"),
    [("raw", "application/octet-stream"), ("picture", "image/png"), ("own_raw", "image/png")],
)
def test_a_file_may_be_the_whole_body(api, server, thread, name, media_type):
    put_file(server, thread, "a.png", BYTES)
    request = api.receives(server, call(name, body="a.png"), thread=thread)
    assert (request.media_type, request.body) == (media_type, BYTES)


def test_a_hand_written_body_is_text_of_the_type_in_its_headers(api, server):
    request = api.sent(server, "own_xml", name="Zoë")
    assert (request.headers.getlist("content-type"), request.body.decode()) == (
        ["application/xml"],
        "<a>Zoë</a>",
    )


@both
def test_an_upload_sees_the_write_before_it_in_its_batch_and_not_the_one_after(api, server, thread, own):
    api.requests.clear()
    batch = []
    for text in "abcde":
        batch += [call("write_file", file_path="a.txt", content=text), call(f"{own}raw", body="a.txt")]
    server.execute(*batch, thread=thread)
    assert [request.body.decode() for request in api.requests] == list("abcde")


@both
def test_a_path_cannot_leave_the_callers_folder(api, server, thread, own):
    put_file(server, thread, f"in/{thread}", b"mine")
    put_file(server, f"other-{thread}", "theirs.txt", b"theirs")
    (mine,) = (server.folder / "work").rglob(thread)
    config = server.folder / "toolyard.yaml"
    (mine.parent / "link").symlink_to(config)
    for path in (os.path.relpath(config, mine.parent.parent), str(config), "in/link", "theirs.txt", "in", ""):
        api.is_spared(server, call(f"{own}raw", body=path), thread=thread)


@both
def test_a_missing_file_is_named(api, server, thread, own):
    assert (
        "lost.pdf" in api.is_spared(server, call(f"{own}attach", file="lost.pdf"), thread=thread)["content"]
    )


@both
def test_a_file_may_be_as_large_as_the_transfer_limit(api, server, thread, own):
    put_file(server, thread, "fits", b"x" * 4096)
    put_file(server, thread, "large", b"x" * 4097)
    assert len(api.receives(server, call(f"{own}raw", body="fits"), thread=thread).body) == 4096
    entry = api.is_spared(server, call(f"{own}raw", body="large"), thread=thread)
    assert entry["error"]["code"] == "too_large" and "transfer" in entry["content"]


def test_without_files_only_the_operations_that_upload_are_left_out(api, imported):
    kept = ("/attach", "/raw", "/picture", "/comment")
    server = imported(document({path: SPEC["paths"][path] for path in kept}))
    assert set(tools(server)) == {"comment"}
    assert api.sent(server, "comment", note="Hi").parts == [("note", "Hi")]
    assert check(server.folder)[1].count("needs `files`") == 3


@pytest.mark.parametrize(
    ("http", "complaint"),
    [
        ({"upload": "a", "files": None}, "needs `files`"),
        ({"upload": "a", "files": "api"}, "http.files"),
        ({"upload": "a", "multipart": {"b": "c"}}, "one body"),
        ({"body": "a", "json": {"b": "c"}}, "one body"),
    ],
)
def test_a_faulty_upload_is_an_error_in_the_config(api, tmp_path, http, complaint):
    code, report = check(
        tmp_path, {"sources": importing(api)["sources"], "tools": {"send": by_hand({}, **http)}}
    )
    assert code == 1 and complaint in report, report


def test_a_tenants_own_tool_can_use_only_the_folders_that_are_allowed(api, serve, thread):
    sources = importing(api)["sources"] | {"private": FOLDER | {"root": "private"}}
    server = serve({"sources": sources, "runtime_tools": {"allow": ["api", "work"]}})
    for http in ({"upload": "a.txt"}, {}):
        refused = server.http.put("/v1/tools/send", json=by_hand({}, files="private", **http))
        assert refused.status_code == 422 and "`private` is not listed" in refused.json()["detail"]
    server.http.put("/v1/tools/send", json=by_hand({}, upload="a.txt")).raise_for_status()
    put_file(server, thread, "a.txt", b"hi")
    assert api.receives(server, call("send"), thread=thread).body == b"hi"
