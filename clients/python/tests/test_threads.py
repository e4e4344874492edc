"""Threads, their files, and the store."""

import pytest

from harness import call
from toolyard import APIError


def test_a_thread_keeps_messages_state_and_history(yard, name):
    thread = yard.thread(name)
    thread.add_messages(["Note this."])
    batch = thread.execute(tool_calls=[call("note", text="one")], expected_version=1)
    thread.update_state({"notes": ["two"]})

    assert batch["thread"] == {"id": name, "version": 2}
    assert thread.get()["state"] == {"notes": ["one", "two"]}
    assert thread.get(version=2)["state"] == {"notes": ["one"]}
    assert [entry["kind"] for entry in thread.history()] == ["messages", "batch", "state"]
    assert [message["role"] for message in thread.messages("openai")] == ["user", "assistant", "tool"]
    assert thread.prompt("anthropic")["request"]["messages"][-1]["content"][0]["type"] == "tool_result"
    assert [found["id"] for found in yard.batches.list(thread=name)] == [batch["id"]]

    with pytest.raises(APIError, match="409 version_mismatch"):
        thread.update_state({"notes": []}, overwrite=True, expected_version=1)
    thread.delete()
    with pytest.raises(APIError, match="404 not_found"):
        thread.get()


def test_a_thread_runs_its_own_open_calls_in_the_background(yard, name):
    thread = yard.thread(name)
    thread.add_messages([{"type": "ai", "content": "", "tool_calls": [call("add", a=1, b=2)]}])
    assert yard.batches.wait(thread.submit()["id"])["messages"][0]["content"] == "3"


@pytest.mark.parametrize("id", ["a/b?c#d %2F", "..", "ünï 名前"])
def test_any_text_is_a_threads_id(yard, id):
    assert yard.thread(id).update_state({"x": 1})["id"] == id


def test_an_empty_id_is_refused_before_it_can_address_the_whole_list(yard):
    with pytest.raises(ValueError, match="empty"):
        yard.thread("")


def test_a_list_is_followed_over_all_its_pages_in_one_users_space(connect, server, name):
    yard, ids = connect(server.url, user=name), [f"t{number:03}" for number in range(105)]
    for id in ids:
        yard.thread(id).update_state({})
    assert [thread["id"] for thread in yard.threads()] == ids


def test_files_pass_between_the_caller_and_the_tools(yard, name):
    thread = yard.thread(name)
    files = thread.files("work")
    assert files.write("in/sales #1?.csv", "café,3\n")["size"] == 8

    reads = call("read_file", file_path="/in/sales #1?.csv")
    batch = thread.execute(
        tool_calls=[reads, call("write_file", file_path="/out.txt", content="x" * 300_000)]
    )

    assert "café,3" in batch["messages"][0]["content"]
    [made] = batch["calls"][1]["files"]
    chunks = list(thread.files(made["source"]).chunks(made["path"]))
    assert len(chunks) > 1 and b"".join(chunks) == b"x" * 300_000
    assert [(entry["name"], entry["type"]) for entry in files.list()] == [
        ("in", "folder"),
        ("out.txt", "file"),
    ]
    with pytest.raises(IsADirectoryError):
        files.read("in")
    with pytest.raises(APIError, match="404 not_found"):
        files.read("absent")


def test_store_items_are_put_found_and_deleted(yard, name):
    odd = [name, '["a/b", "&"]']
    yard.store.put(odd, "tea", {"text": "likes green tea", "cups": 3}, ttl="1h")
    yard.store.put([name, "other"], "nothing", None)

    assert "expires_at" in yard.store.get(odd, "tea")
    assert yard.store.get([name, "other"], "nothing")["value"] is None
    found = yard.store.search([name], query="green", filter={"cups": {"$gt": 2}})
    assert [item["key"] for item in found["items"]] == ["tea"]
    assert list(yard.store.namespaces([name])) == [odd, [name, "other"]]

    yard.store.delete(odd, "tea")
    assert yard.store.get(odd, "tea") is None


def test_a_string_is_not_taken_for_a_namespace_of_its_letters(yard):
    with pytest.raises(TypeError, match="list of segments"):
        yard.store.put("users", "key", 1)
