"""The `files` toolkit, and the root that it cannot leave."""

import base64
import os
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import call
from harness.sandboxes import Caller

CONFIG = """
    sources:
      work: {kind: files, root: root}
      library: {kind: files, root: root, read_only: true}
      small: {kind: files, root: small, quota: 1KiB}
      gone: {kind: files, root: not-mounted, read_only: true}
    toolkits:
      files: {kind: files, source: work}
      library: {kind: files, source: library, prefix: library_}
      small: {kind: files, source: small, prefix: small_}
      gone: {kind: files, source: gone, prefix: gone_, only: [ls]}
"""


@pytest.fixture(scope="module")
def tools(serve_module):
    return Caller(serve_module(CONFIG))


@pytest.fixture(autouse=True)
def root(tools):
    for name in ["root", "small", "outside"]:
        shutil.rmtree(tools.server.folder / name, ignore_errors=True)
        (tools.server.folder / name).mkdir()
    return tools.server.folder / "root"


@pytest.fixture
def secret(root):
    path = root.parent / "outside/secret.txt"
    path.write_text("kept outside")
    return path


def test_a_file_is_written_listed_read_edited_and_deleted(tools, root):
    tools.text("write_file", file_path="/notes/plan.md", content="one\ntwo\n")
    assert tools.text("ls") == "./notes/"
    assert tools.text("ls", path="notes") == "./notes/plan.md (8 bytes)"
    tools.text("edit_file", file_path="notes/plan.md", old_string="two", new_string="three")
    assert tools.text("read_file", file_path="/notes/plan.md") == "     1\tone\n     2\tthree"
    assert (root / "notes/plan.md").read_text() == "one\nthree\n"
    tools.error("tool_error", "delete_file", file_path="notes")
    tools.text("delete_file", file_path="notes/plan.md")
    tools.text("delete_file", file_path="notes")
    assert list(root.iterdir()) == []


def test_reading_is_paged_and_says_how_to_go_on(tools, root):
    (root / "long.txt").write_text("".join(f"line {n}\n" for n in range(1, 6)))
    page = tools.text("read_file", file_path="long.txt", offset=1, limit=2)
    assert page == "     2\tline 2\n     3\tline 3\n[More lines follow. Go on with offset=3.]"
    assert tools.text("read_file", file_path="long.txt", offset=3) == "     4\tline 4\n     5\tline 5"
    assert "has 5 lines" in tools.error("tool_error", "read_file", file_path="long.txt", offset=9)


def test_an_edit_that_is_absent_or_ambiguous_changes_nothing(tools, root):
    (root / "a.txt").write_text("x = 1; x = 1")
    edit = {"file_path": "a.txt", "new_string": "y"}
    assert "not found" in tools.error("tool_error", "edit_file", old_string="z", **edit)
    assert "2 times" in tools.error("tool_error", "edit_file", old_string="x", **edit)
    assert (root / "a.txt").read_text() == "x = 1; x = 1"
    tools.text("edit_file", old_string="x", replace_all=True, **edit)
    assert (root / "a.txt").read_text() == "y = 1; y = 1"


def test_an_edit_keeps_a_script_executable(tools, root):
    (root / "run.sh").write_text("echo a")
    (root / "run.sh").chmod(0o750)
    tools.text("edit_file", file_path="run.sh", old_string=" a", new_string=" b")
    assert (root / "run.sh").stat().st_mode & 0o777 == 0o750


def test_glob_and_grep_search_below_a_folder(tools, root):
    (root / "src/deep").mkdir(parents=True)
    (root / "top.py").write_text("total = 1\n")
    (root / "src/deep/b.py").write_text("\nTotal = price (USD)\n")
    (root / "src/c.md").write_text("total [\n")
    assert tools.text("glob", pattern="*.py") == "./top.py"
    assert tools.text("glob", pattern="**/*.py") == "./src/deep/b.py\n./top.py"
    assert tools.text("glob", pattern="*.{md,txt}", path="src") == "./src/c.md"
    assert tools.text("grep", pattern="^total", glob="*.py") == "./top.py:1: total = 1"
    assert tools.text("grep", pattern="(?i)total =", path="src") == "./src/deep/b.py:2: Total = price (USD)"
    assert tools.text("grep", pattern="price (USD)") == "./src/deep/b.py:2: Total = price (USD)"
    assert tools.text("grep", pattern="total [") == "./src/c.md:1: total ["
    assert tools.text("grep", pattern="absent") == "No matches."


def test_a_search_with_too_many_matches_says_that_it_was_cut(tools, root):
    (root / "log.txt").write_text("error\n" * 50_000)
    found = tools.text("grep", pattern="error")
    assert len(found) <= 20_000
    assert found.endswith("[The list is truncated. Narrow the path or the pattern.]")


def test_an_image_comes_back_as_an_image_and_other_binary_data_does_not(tools, root):
    gif = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;"
    (root / "dot").write_bytes(gif)
    (root / "data.png").write_bytes(bytes(range(256)))
    [block] = tools.text("read_file", file_path="dot")
    assert (block["type"], block["mime_type"]) == ("image", "image/gif")
    assert base64.b64decode(block["base64"]) == gif
    assert "binary file" in tools.error("tool_error", "read_file", file_path="data.png")


def every_use(path):
    return [
        call("read_file", file_path=path),
        call("write_file", file_path=path, content="changed"),
        call("edit_file", file_path=path, old_string="kept", new_string="changed"),
        call("grep", pattern="kept", path=path),
    ]


def codes(tools, calls):
    return [entry.get("error", {}).get("code") for entry in tools.server.execute(*calls)["calls"]]


@pytest.mark.parametrize("folder", ["../outside", "/../outside", "a/../../outside"])
def test_dots_cannot_leave_the_root(tools, secret, folder):
    calls = [*every_use(f"{folder}/secret.txt"), call("delete_file", file_path=f"{folder}/secret.txt")]
    calls += [call("ls", path=folder), call("glob", pattern=f"{folder}/*")]
    assert codes(tools, calls) == ["denied"] * 7
    assert "Only paths inside the working folder" in tools.error("denied", "ls", path=folder)
    assert secret.read_text() == "kept outside"


@pytest.mark.parametrize(
    "path", ["notes..v2.txt", "..hidden", "a../b", "...", "a/../b.txt", "~/x", "%2e%2e/x"]
)
def test_dots_in_a_name_are_harmless(tools, root, path):
    tools.text("write_file", file_path=path, content="kept")
    assert tools.text("read_file", file_path=path) == "     1\tkept"
    assert (root / os.path.normpath(path)).read_text() == "kept"


def test_a_leading_slash_means_the_root_and_errors_hold_no_server_path(tools, root, secret):
    assert "does not exist" in tools.error("tool_error", "read_file", file_path=str(secret))
    tools.text("write_file", file_path=str(secret), content="inside")
    assert (root / secret.relative_to("/")).read_text() == "inside"
    assert secret.read_text() == "kept outside"
    assert tools.error("tool_error", "read_file", file_path="no.txt") == "ERROR: `./no.txt` does not exist."


def test_a_link_cannot_leave_the_root(tools, root, secret):
    (root / "absolute").symlink_to(secret)
    (root / "relative").symlink_to("../outside/secret.txt")
    (root / "folder").symlink_to("../outside")
    (root / "dangling").symlink_to("../outside/new.txt")
    for path in ["absolute", "relative", "folder/secret.txt", "folder/new/new.txt", "dangling"]:
        assert codes(tools, every_use(path)) == ["denied"] * 4, path
    tools.error("denied", "delete_file", file_path="folder/secret.txt")
    assert tools.text("grep", pattern="kept") == "No matches."
    assert tools.text("glob", pattern="**/secret.txt") == "No files match."
    tools.text("delete_file", file_path="absolute")
    assert list(secret.parent.iterdir()) == [secret]
    assert secret.read_text() == "kept outside"


def test_a_link_within_the_root_is_followed(tools, root):
    (root / "v2").mkdir()
    (root / "v2/a.txt").write_text("old")
    (root / "latest").symlink_to("v2")
    (root / "a.txt").symlink_to("v2/a.txt")
    tools.text("edit_file", file_path="a.txt", old_string="old", new_string="new")
    assert tools.text("read_file", file_path="latest/a.txt") == "     1\tnew"
    assert (root / "a.txt").is_symlink()


def test_a_link_that_is_swapped_during_calls_cannot_leave_the_root(tools, root, secret):
    (root / "real").mkdir()
    (root / "real/secret.txt").write_text("inside")
    (root / "door").symlink_to("real")
    done = threading.Event()

    def swap():
        while not done.is_set():
            for target in ["../outside", "real"]:
                (root / "next").symlink_to(target)
                (root / "next").replace(root / "door")

    def use():
        reads = [call("read_file", file_path="door/secret.txt") for _ in range(40)]
        writes = [call("write_file", file_path=f"door/{n}.txt", content="") for n in range(4)]
        return {message["content"] for message in tools.server.execute(*reads, *writes)["messages"][:40]}

    with ThreadPoolExecutor() as pool:
        swapping = pool.submit(swap)
        try:
            seen = set().union(*(use() for _ in range(10)))
        finally:
            done.set()
        swapping.result()
    assert not any("kept outside" in content for content in seen)
    assert "     1\tinside" in seen and any("outside the root" in content for content in seen)
    assert list(secret.parent.iterdir()) == [secret]


def test_pipes_and_sockets_are_refused_and_an_empty_file_is_not(tools, root, monkeypatch):
    os.mkfifo(root / "pipe")
    monkeypatch.chdir(root)  # A socket's path must be short.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    (root / "empty").touch()
    assert codes(tools, every_use("pipe") + every_use("socket")) == ["denied"] * 8
    assert tools.text("grep", pattern="x") == "No matches."
    assert tools.text("read_file", file_path="empty") == "[The file is empty.]"


def test_a_reader_never_sees_half_of_a_write(tools, root):
    versions = ["a" * 500_000, "b" * 700_000]
    (root / "big.txt").write_text(versions[0])
    with ThreadPoolExecutor() as pool:
        writes = [pool.submit(tools.text, "write_file", file_path="big.txt", content=v) for v in versions * 4]
        while not all(write.done() for write in writes):
            assert (root / "big.txt").read_text() in versions
    assert all("Wrote" in write.result() for write in writes)
    assert os.listdir(root) == ["big.txt"]


def test_a_write_past_the_quota_is_denied_and_one_that_fits_is_not(tools, root):
    tools.text("small_write_file", file_path="a", content="x" * 1000)
    assert "quota of 1" in tools.error("denied", "small_write_file", file_path="b", content="x" * 25)
    tools.error("denied", "small_edit_file", file_path="a", old_string="x", new_string="xx", replace_all=True)
    assert {path.name: path.stat().st_size for path in (root.parent / "small").iterdir()} == {"a": 1000}
    tools.text("small_write_file", file_path="a", content="x" * 1024)
    tools.text("small_delete_file", file_path="a")
    tools.text("small_write_file", file_path="b", content="x" * 25)


def test_simultaneous_writes_cannot_share_the_same_room_in_the_quota(tools):
    calls = [call("small_write_file", file_path=f"{n}.txt", content="x" * 400) for n in range(8)]
    assert sorted(codes(tools, calls), key=bool) == [None] * 2 + ["denied"] * 6


def test_a_read_only_source_reads_and_refuses_every_change(tools, root):
    (root / "a.txt").write_text("kept")
    calls = [*every_use("a.txt"), call("delete_file", file_path="a.txt")]
    calls = [each | {"name": f"library_{each['name']}"} for each in calls]
    assert codes(tools, calls) == [None, "denied", "denied", None, "denied"]
    assert (root / "a.txt").read_text() == "kept"


def test_a_root_that_is_missing_is_unavailable_until_it_is_back(tools, root):
    tools.error("unavailable", "gone_ls")
    (root.parent / "not-mounted").mkdir()
    assert tools.text("gone_ls") == "The folder is empty."


@pytest.mark.parametrize("path", ["", "/", "a\0b", "n" * 300, "a.txt/b"])
def test_a_path_that_can_name_no_file_is_an_error_for_the_model(tools, root, path):
    (root / "a.txt").write_text("kept")
    assert str(root) not in tools.error("tool_error", "write_file", file_path=path, content="x")
    assert os.listdir(root) == ["a.txt"]
