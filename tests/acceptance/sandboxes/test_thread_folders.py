"""One folder for each thread, shared by files, shell, commands, SQL export and the file routes."""

import hashlib
import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import call, wait_for
from harness.sandboxes import Caller, open_shop

CONFIG = """
    auth:
      keys:
        - {name: a, key: key-of-tenant-a-0123456789, tenant: a}
        - {name: b, key: key-of-tenant-b-0123456789, tenant: ../b}
    sources:
      work: {kind: files, root: work, per: thread}
      team: {kind: files, root: team, per: tenant}
      small: {kind: files, root: small, per: thread, quota: 64KiB}
      fixed: {kind: files, root: fixed, per: thread, read_only: true}
      shop: {kind: sql, url: "${SHOP_URL}"}
    toolkits:
      files: {kind: files, source: work}
      team: {kind: files, source: team, prefix: team_}
      shell: {kind: shell, source: work}
      small_shell: {kind: shell, source: small, prefix: small_}
      sql: {kind: sql, source: shop, export_to: work}
    tools:
      count_lines:
        description: Count the lines of sales.csv.
        command: {run: [sh, -c, "wc -l < sales.csv | tee count.txt"], source: work}
"""
TENANT_B = {"Authorization": "Bearer key-of-tenant-b-0123456789"}
_numbers = itertools.count()


@pytest.fixture(scope="module")
def server(serve_module, request):
    shop = open_shop("postgres", request, None)
    return serve_module(CONFIG, env={"SHOP_URL": shop.url}, key="key-of-tenant-a-0123456789")


@pytest.fixture
def tools(server):
    return Caller(server, f"thread-{next(_numbers)}")


def contents(tools, *calls):
    return [message["content"] for message in tools.server.execute(*calls, thread=tools.thread)["messages"]]


def test_a_query_is_exported_to_csv_summed_by_python_and_downloaded(server, tools):
    query = "select c.name, o.cents from orders o join customers c on c.id = o.customer_id order by o.id"
    program = """
import collections, csv, json
totals = collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    totals[row["name"]] += int(row["cents"])
json.dump(totals, open("out/totals.json", "w"))
"""
    answer = server.execute(
        call("sql_query", query=query, save_as="sales.csv"),
        call("write_file", file_path="sum.py", content=program),
        call("execute", command="mkdir out && python3 sum.py"),
        call("count_lines"),
        thread=tools.thread,
    )
    made = [[file["path"] for file in entry["files"]] for entry in answer["calls"]]
    assert made == [["/sales.csv"], ["/sum.py"], ["/out/totals.json"], ["/count.txt"]]
    assert answer["messages"][3]["content"] == "4"

    [file] = answer["calls"][2]["files"]
    download = server.http.get(f"/v1/threads/{tools.thread}/files/{file['source']}{file['path']}")
    assert download.json() == {"Zoë": 1550, "O'Neil": 9900}
    assert file["size"] == len(download.content)


def test_a_call_lists_only_the_files_that_it_made_or_changed(tools):
    tools.shell("echo a > a.txt; echo b > b.txt")
    assert tools.run("execute", command="cat a.txt; echo more >> b.txt")["files"] == [
        {"source": "work", "path": "/b.txt", "size": 7}
    ]
    assert "files" not in tools.run("read_file", file_path="a.txt")


def test_an_upload_is_listed_used_downloaded_and_deleted(server, tools):
    url, data = tools.file_url("work", "in/Q3 résumé #1.bin"), os.urandom(100_000)
    assert server.http.put(url, content=data).is_success
    assert tools.shell("sha256sum < in/*.bin") == (f"{hashlib.sha256(data).hexdigest()}  -", 0)
    assert server.http.get(url).content == data
    assert "Q3 résumé #1.bin" in server.http.get(tools.file_url("work", "in")).text
    assert "/in" in server.http.get(tools.file_url("work", "")).text
    assert server.http.delete(url).is_success
    assert server.http.get(url).json()["code"] == "not_found"


def test_an_upload_is_streamed_and_so_may_exceed_the_body_limit(server, tools):
    url = tools.file_url("work", "big.bin")
    assert server.http.put(url, content=(bytes([n]) * 2**20 for n in range(20))).is_success
    assert server.http.get(url).content == b"".join(bytes([n]) * 2**20 for n in range(20))


def test_an_upload_that_breaks_off_leaves_the_old_file(server, tools):
    def breaking():
        yield b"new" * 50_000
        raise InterruptedError

    url = tools.file_url("work", "a.txt")
    server.http.put(url, content=b"old")
    with pytest.raises(InterruptedError):
        server.http.put(url, content=breaking())
    tools.text("write_file", file_path="b.txt", content="")
    assert server.http.get(url).content == b"old"


def test_a_page_that_a_model_wrote_is_not_served_as_a_page_of_this_origin(server, tools):
    tools.text("write_file", file_path="report.html", content="<h1>Report</h1>")
    headers = server.http.get(tools.file_url("work", "report.html")).headers
    assert headers["content-disposition"].startswith("attachment")
    assert headers["x-content-type-options"] == "nosniff"


def test_the_routes_cannot_leave_the_folder(server, tools):
    tools.shell("ln -s ../../toolyard.yaml link; mkfifo pipe; echo fine > a..b")
    for path in ["..%2F..%2Ftoolyard.yaml", "link", "pipe"]:
        url = tools.file_url("work", "") + path
        assert (server.http.get(url).status_code, server.http.put(url, content=b"x").status_code) == (
            403,
            403,
        )
    assert server.http.get(tools.file_url("work", "a..b")).text == "fine\n"
    assert server.http.get(tools.file_url("shop", "a..b")).status_code == 404
    assert server.http.put(tools.file_url("fixed", "a"), content=b"x").status_code == 403


def test_the_quota_covers_uploads_and_processes_and_is_each_threads_own(server, tools):
    assert server.http.put(tools.file_url("small", "a"), content=bytes(40_000)).is_success
    refused = server.http.put(tools.file_url("small", "b"), content=bytes(40_000))
    assert (refused.status_code, refused.json()["code"]) == (413, "too_large")
    assert tools.shell("ls -A", "small_execute") == ("a", 0)

    assert "quota" in tools.error("denied", "small_execute", command="cp a b; sleep 60")
    assert tools.shell("rm b && head -c 20000 a > c", "small_execute") == ("", 0)
    assert server.http.put(Caller(server, "other").file_url("small", "b"), content=bytes(60_000)).is_success


def test_threads_and_tenants_each_have_their_own_folder(server, tools):
    tools.text("write_file", file_path="mine.txt", content="x")
    tools.text("team_write_file", file_path="ours.txt", content="x")
    colleague, stranger = Caller(server, "colleague"), Caller(server, tools.thread, headers=TENANT_B)
    assert server.http.get(tools.file_url("work", "mine.txt"), headers=TENANT_B).status_code == 404
    assert colleague.text("ls") == stranger.text("ls") == stranger.text("team_ls") == "The folder is empty."
    assert colleague.text("team_ls") == "./ours.txt (1 bytes)"


def test_thread_and_tenant_ids_never_act_as_paths(server):
    ids = ["../escaped", "a/b", "a%2Fb", "A/B", "/", "é" * 128]
    for thread in ids:
        tools = Caller(server, thread, headers=TENANT_B)
        assert tools.text("ls") == "The folder is empty."
        tools.text("write_file", file_path="id.txt", content=thread)
    Caller(server, headers=TENANT_B).text("team_write_file", file_path="id.txt", content="tenant")
    found = [path.relative_to(server.folder).parts for path in server.folder.rglob("id.txt")]
    assert sorted((parts[0], len(parts)) for parts in found) == [("team", 3)] + [("work", 3)] * len(ids)
    Caller(server, headers=TENANT_B).text("team_delete_file", file_path="id.txt")


def test_a_threads_folder_needs_a_thread_or_the_header_that_names_one(server, tools):
    assert "thread" in Caller(server).error("denied", "ls")
    tools.text("write_file", file_path="a.txt", content="x")
    assert Caller(server, headers={"Toolyard-Thread": tools.thread}).text("ls") == "./a.txt (1 bytes)"


def test_deleting_a_thread_erases_its_folder(server, tools):
    tools.shell("mkdir locked; touch locked/erase-me; chmod 500 locked")
    assert server.http.delete(f"/v1/threads/{tools.thread}").is_success
    assert list(server.folder.rglob("erase-me")) == []


def test_calls_on_one_file_run_in_message_order(tools):
    spellings = itertools.cycle(["n.txt", "/n.txt", "./a/../n.txt"])
    calls = [call("write_file", file_path="n.txt", content="0")]
    for n in range(12):
        calls.append(call("edit_file", file_path=next(spellings), old_string=str(n), new_string=str(n + 1)))
        calls.append(call("read_file", file_path=next(spellings)))
    calls += [call("grep", pattern="12"), call("delete_file", file_path="n.txt"), call("ls")]
    said = contents(tools, *calls)
    assert said[2:-3:2] == [f"     1\t{n}" for n in range(1, 13)]
    assert said[-3:] == ["./n.txt:1: 12", "Deleted ./n.txt.", "The folder is empty."]


def test_shell_commands_and_file_calls_in_one_folder_run_in_message_order(tools):
    said = contents(
        tools,
        call("execute", command="sleep 0.3; echo first > log"),
        call("execute", command="echo second >> log"),
        call("edit_file", file_path="log", old_string="second", new_string="third"),
        call("execute", command="cat log"),
    )
    assert said[3] == "first\nthird\n[exit code 0]"


def test_calls_in_different_folders_do_not_wait_for_each_other(server, tools):
    # The first can end only once the test has seen the second one's file.
    waiting = call("execute", command="until [ -e go ]; do sleep 0.02; done; echo released")
    marking = call("small_execute", command="touch started")
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(contents, tools, waiting, marking)
        wait_for(lambda: server.http.get(tools.file_url("small", "started")).is_success, 20)
        assert server.http.put(tools.file_url("work", "go"), content=b"").is_success
        assert batch.result()[0] == "released\n[exit code 0]"
