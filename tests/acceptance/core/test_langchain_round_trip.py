"""A message from the real langchain-core, answered, read back, and still there after `kill -9`."""

import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages, message_to_dict

from harness import call
from harness.core import write_files

CONFIG = """
    sources:
      shop: {kind: sql, url: "sqlite://shop.db", setup: shop.sql}
      notes: {kind: files, root: notes, read_only: true}
    toolkits:
      files: {kind: files, source: notes}
    tools:
      add:
        description: Add two integers.
        params: {a: integer, b: integer}
        script: return args.a + args.b
      get_order:
        description: Look up an order.
        params: {id: integer}
        sql: {source: shop, query: "select id, status from orders where id = :id", returns: one}
        content: "Order {{ result.id }} is {{ result.status }}."
        artifact: "{{ result }}"
      set_priority:
        description: Set the ticket's priority.
        params: {priority: {type: string, enum: [normal, urgent]}}
        content: Priority updated.
        update: {priority: "{{ args.priority }}"}
"""
FILES = {
    "shop.sql": "create table orders (id integer, status text); insert into orders values (7, 'shipped');",
    "notes/returns.txt": "Returns take 30 days.\n",
}
DUMPS = {"model_dump": AIMessage.model_dump, "message_to_dict": message_to_dict, "dumpd": dumpd}


@pytest.mark.parametrize("dump", DUMPS)
def test_a_dumped_message_is_answered_and_its_thread_survives_kill_9(serve, postgres, tmp_path, dump):
    write_files(tmp_path, FILES)
    url = postgres.new_database()
    server = serve(CONFIG, database=url)
    calls = [
        call("add", a=2, b=3),
        call("get_order", id=7),
        call("read_file", file_path="returns.txt"),
        call("set_priority", priority="urgent"),
        call("add", a="two", b=3),
    ]
    sent = json.loads(json.dumps(DUMPS[dump](AIMessage("", id="run-1", tool_calls=calls))))

    answer = server.http.post("/v1/threads/t1/execute", json={"message": sent}).raise_for_status().json()
    server.kill()

    read = convert_to_messages(answer["messages"])
    assert all(isinstance(message, ToolMessage) for message in read)
    assert [(message.tool_call_id, message.name) for message in read] == [(c["id"], c["name"]) for c in calls]
    assert [message.status for message in read] == ["success"] * 4 + ["error"]
    assert [message.artifact for message in read] == [None, {"id": 7, "status": "shipped"}, None, None, None]
    assert [read[0].content, read[1].content] == ["5", "Order 7 is shipped."]
    assert "Returns take 30 days." in read[2].content
    assert answer["changed"] == {"priority": "urgent"}

    # A new folder, so that only Postgres can be where the thread comes from.
    write_files(tmp_path / "second", FILES)
    server = serve(CONFIG, database=url, folder=tmp_path / "second")
    thread = server.http.get("/v1/threads/t1").json()
    assert (thread["version"], thread["state"]) == (1, {"priority": "urgent"})
    first, *results = server.http.get("/v1/threads/t1/messages").json()["messages"]
    assert first == sent
    assert [message.model_dump(exclude={"id"}) for message in convert_to_messages(results)] == [
        message.model_dump(exclude={"id"}) for message in read
    ]
    assert server.execute(call("add", a=1, b=1), thread="t1")["thread"]["version"] == 2
