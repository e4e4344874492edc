"""Answers that are files, saved in the caller's folder."""

import base64
import json

import pytest
from starlette.responses import Response

from harness import call
from harness.imports import BYTES, FOLDER, JSON, document, get_file, paths, put_file

PDF = "application/pdf"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
SPEC = document(paths("get", report={}))
OWN = {"description": "Get it.", "http": {"source": "api", "path": "/report", "files": "work"}}


@pytest.fixture(scope="module")
def server(imported_module):
    beside = {"tools": {"own_report": OWN}, "limits": {"transfer": "8KiB", "result": "4KiB"}}
    return imported_module(SPEC, files="work", work=FOLDER | {"quota": "12KiB"}, beside=beside)


@pytest.fixture
def fetch(api, server, thread):
    def fetch(
        content=BYTES,
        media_type=PDF,
        disposition=None,
        *,
        status=200,
        tool="report",
        server=server,
        thread=thread,
    ):
        headers = {"Content-Type": media_type} | ({"Content-Disposition": disposition} if disposition else {})
        api.answers["/report"] = Response(content, status, headers)
        return server.run(call(tool), thread=thread)

    return fetch


def saved(entry):
    assert entry["status"] == "success", entry
    (file,) = entry["files"]
    return file["path"].removeprefix("/")


@pytest.mark.parametrize("tool", ["report", "own_report"])
def test_a_download_is_saved_and_described(fetch, server, thread, tool):
    entry = fetch(tool=tool)
    result = json.loads(entry["content"])
    assert result == {"path": "./downloads/report.pdf", "size": len(BYTES), "content_type": PDF}
    assert get_file(server, thread, saved(entry)).content == BYTES


@pytest.mark.parametrize(
    ("stated", "name"),
    [
        ('filename="May; final.pdf"', "May; final.pdf"),
        ("filename=plain.pdf; size=3", "plain.pdf"),
        ("filename=e.pdf; filename*=UTF-8''%C3%A9.pdf", "é.pdf"),
        ('filename="../../up.pdf"', "up.pdf"),
        ("filename*=UTF-8''..%2F..%5Cup.pdf", "up.pdf"),
        ('filename=".hidden.pdf"', "hidden.pdf"),
        ('filename=".."', "download.pdf"),
    ],
)
def test_the_service_names_the_file_but_not_its_folder(fetch, stated, name):
    assert saved(fetch(disposition=f"attachment; {stated}")) == f"downloads/{name}"


def test_a_download_replaces_no_other_file(fetch, server, thread):
    put_file(server, thread, "downloads/report.pdf", b"0")
    names = ["downloads/report.pdf", *(saved(fetch(content)) for content in (b"1", b"2"))]
    assert [get_file(server, thread, name).content for name in names] == [b"0", b"1", b"2"]


def test_calls_that_have_one_id_do_not_replace_each_others_files(api, server, thread):
    names = []
    for content in (b"0", b"1", b"2"):
        api.answers["/report"] = Response(content, media_type=PDF)
        names.append(
            saved(server.run(call("report") | {"id": "call_0"}, headers={"Toolyard-Thread": thread}))
        )
    assert [get_file(server, thread, name).content for name in names] == [b"0", b"1", b"2"]


@pytest.mark.parametrize(
    ("media_type", "disposition"),
    [("text/csv", None), ("application/xml", None), (JSON, None), (JSON, "attachment")],
)
def test_text_and_json_are_read_and_not_saved(fetch, media_type, disposition):
    entry = fetch(b"12", media_type, disposition)
    assert (entry["content"], entry.get("files") or []) == ("12", [])


def test_text_that_is_an_attachment_is_saved(fetch):
    assert saved(fetch(b"a,b", "text/csv", "attachment")) == "downloads/report.csv"


def test_an_image_is_also_shown(fetch):
    entry = fetch(PNG, "image/png")
    assert saved(entry) == "downloads/report.png"
    assert base64.b64encode(PNG).decode() in json.dumps(entry["content"])


def test_a_failure_is_not_saved(fetch, server, thread):
    assert fetch(status=404)["status"] == "error"
    assert get_file(server, thread, "downloads/report.pdf").status_code == 404


def test_the_transfer_limit_bounds_a_download_and_the_result_limit_does_not(fetch, server, thread):
    entry = fetch(b"x" * 8193)
    assert entry["error"]["code"] == "too_large" and "transfer" in entry["content"]
    assert get_file(server, thread, "downloads/report.pdf").status_code == 404
    assert len(get_file(server, thread, saved(fetch(b"x" * 8192))).content) == 8192


def test_a_download_counts_against_the_quota(fetch, server, thread):
    put_file(server, thread, "ballast", b"x" * 8192)
    entry = fetch(b"x" * 8192)
    assert entry["status"] == "error" and "quota" in entry["content"]
    assert get_file(server, thread, "downloads/report.pdf").status_code == 404


def test_a_call_with_no_folder_is_told_that_nothing_was_saved(fetch):
    assert "not saved" in fetch(thread=None)["content"]


@pytest.mark.parametrize("options", [{}, {"files": "work", "work": FOLDER | {"read_only": True}}])
def test_nothing_is_saved_without_a_folder_to_write_to(fetch, imported, options):
    server = imported(SPEC, **options)
    assert f"{len(BYTES)} bytes" in fetch(server=server)["content"]
    assert list(server.folder.rglob("*.pdf")) == []


def test_a_link_in_place_of_the_downloads_folder_is_not_followed_out(fetch, server, thread, tmp_path):
    put_file(server, thread, thread, b"")
    (marker,) = (server.folder / "work").rglob(thread)
    (marker.parent / "downloads").symlink_to(tmp_path)
    assert fetch()["status"] == "error"
    assert list(tmp_path.iterdir()) == []
