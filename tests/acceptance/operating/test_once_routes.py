"""Finding and freeing `once` keys."""

from harness import call, wait_for
from harness.durability import ASYNC, codes, http_tool, problem
from harness.durability.waiting import comes_to
from harness.operating import every, get, user
from harness.operations import bearer, log_lines


def keys(server, headers=None, **params):
    return get(server, "/v1/once", headers, **params)["keys"]


def test_a_key_stuck_by_a_crash_is_found_freed_and_audited(start, upstream):
    server = start(storage={"lease": "2s"})
    with upstream.holding("order-7"):
        batch = server.post_calls(call("refund", name="order-7"), headers=ASYNC).json()
        upstream.wait("order-7")
        server.kill()
    server.start()
    comes_to(server, batch, "cancelled")
    assert codes(server.execute(call("refund", name="order-7"))) == ["outcome_unknown"]

    (key,) = keys(server, tool="refund")
    assert (key["tool"], key["state"], key["batch_id"]) == ("refund", "unknown", batch["id"])
    assert key["created_at"] < key["expires_at"]
    assert "order-7" not in str(key)
    assert server.http.delete(f"/v1/once/{key['id']}").status_code == 204
    (line,) = wait_for(lambda: log_lines(server, message="once key freed"))
    assert (line["caller"], line["tool"], line["once_key"]) == ("owner", "refund", key["id"])
    problem(server.http.delete(f"/v1/once/{key['id']}"), 404, "not_found")
    assert [server.run(call("refund", name="order-7"))["content"] for _ in range(2)] == ["order-7 #2"] * 2


def test_a_key_cannot_be_freed_while_its_batch_is_open(server, upstream):
    with upstream.holding("slow"):
        batch = server.post_calls(call("refund", name="slow"), headers=ASYNC).json()
        upstream.wait("slow")
        (key,) = keys(server)
        assert key["state"] == "held"
        assert (
            problem(server.http.delete(f"/v1/once/{key['id']}"), 409, "key_held")["batch_id"] == batch["id"]
        )
    comes_to(server, batch)
    assert [key["state"] for key in keys(server)] == ["done"]


def test_the_list_is_paged_filtered_by_tool_and_leaves_out_expired_keys(start):
    brief = http_tool("POST", once={"key": "{{ args.name }}", "for": "100ms"})
    server = start({"brief": brief, "ship": http_tool("POST", once={"key": "{{ args.name }}"})})
    server.execute(*[call("refund", name=f"r{n}") for n in range(7)], call("brief", name="b"))
    server.execute(call("ship", name="s"), headers=user("ann"))
    wait_for(lambda: keys(server, tool="brief") == [])
    assert len({key["id"] for key in every(server, "/v1/once", limit=3)}) == 8
    assert [key["tool"] for key in every(server, "/v1/once", limit=2, tool="refund")] == ["refund"] * 7
    assert keys(server, tool="\0") == []


def test_another_tenant_neither_sees_nor_frees_a_key(server, upstream):
    server.execute(call("refund", name="r"))
    (key,) = keys(server)
    assert keys(server, bearer("neighbour")) == []
    problem(server.http.delete(f"/v1/once/{key['id']}", headers=bearer("neighbour")), 404, "not_found")
    problem(server.http.delete("/v1/once/not-an-id"), 404, "not_found")
    server.execute(call("refund", name="r"))
    assert upstream.count("r") == 1
