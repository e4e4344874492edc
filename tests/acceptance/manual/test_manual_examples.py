"""Each folder of examples/ does what its README says."""

import contextlib
import functools
import json
import os
import sqlite3
import sys

import pytest

from harness import call, cli
from harness.console import copy_of, follow, shell


def refunds(folder):
    with contextlib.closing(sqlite3.connect(folder / "data/shop.db")) as shop:
        return shop.execute("select order_id, amount_cents from refunds").fetchall()


def approved_refund(server, user, **args):
    refund = call("refund_order", reason="late", **args)
    waiting = server.post_calls(refund, context={"user_id": user}).json()
    decisions = [{"tool_call_id": refund["id"], "type": "approve"}]
    answer = server.http.post(f"/v1/batches/{waiting['id']}/decisions", json={"decisions": decisions})
    return answer.json()["messages"][0]["content"]


@pytest.mark.parametrize("name", ["support", "analyst"])
def test_check_has_no_advice_for_an_example(name, tmp_path):
    checked = cli("check", cwd=copy_of(f"examples/{name}", tmp_path))
    assert "0 warnings, 0 pieces of advice" in checked.stdout, checked.stdout + checked.stderr


def test_the_support_agent_pays_one_refund_though_two_are_approved(serve, tmp_path):
    _, compared = follow(copy_of("examples/support", tmp_path) / "README.md", tmp_path, serve)
    assert compared == 1
    assert refunds(tmp_path) == [(1001, 6400)]


def test_the_support_script_can_leave_the_refund_waiting(serve, tmp_path):
    server = serve(folder=copy_of("examples/support", tmp_path))
    assert f"{server.url}/console#/approvals" in shell(
        "python3 conversation.py --wait", cwd=tmp_path, server=server
    )
    assert len(server.http.get("/v1/batches?status=waiting").json()["batches"]) == 1
    assert refunds(tmp_path) == []


def test_a_refund_is_only_for_ones_own_delivered_order_and_up_to_its_total(serve, tmp_path):
    server = serve(folder=copy_of("examples/support", tmp_path))
    assert "The most is 6400 cents." in approved_refund(server, "u7", order_id=1001, amount_cents=6401)
    assert "not been delivered" in approved_refund(server, "u7", order_id=1003, amount_cents=1)
    assert json.loads(approved_refund(server, "u7", order_id=1001, amount_cents=500))["refunded_cents"] == 500
    assert "no order 1001" in approved_refund(server, "u8", order_id=1001, amount_cents=500)
    assert refunds(tmp_path) == [(1001, 500)]


def test_the_analyst_draws_the_growth_that_the_database_holds(serve, tmp_path):
    with_matplotlib = functools.partial(serve, env={"PATH": os.path.dirname(sys.executable)})
    server, compared = follow(copy_of("examples/analyst", tmp_path) / "README.md", tmp_path, with_matplotlib)
    assert compared == 1
    with contextlib.closing(sqlite3.connect(tmp_path / "data/sales.db")) as sales:
        growth = sales.execute("""
            select region,
                   round(100.0 * sum(revenue * (day >= '2025-10')) / sum(revenue * (day < '2025-04')) - 100)
            from sales group by region order by 2 desc
        """).fetchall()
    (thread,) = server.http.get("/v1/threads").json()["threads"]
    ranked = server.execute(call("run_python", code="ranked"), thread=thread["id"])
    assert ranked["messages"][0]["content"] == repr([(region, int(percent)) for region, percent in growth])
    assert (tmp_path / "data/growth.png").read_bytes().startswith(b"\x89PNG")


def test_the_plain_calls_work_against_the_starter(serve, tmp_path):
    server = serve(folder=copy_of("config", tmp_path / "starter"))
    folder = copy_of("examples/plain", tmp_path / "plain")
    _, compared = follow(folder / "README.md", folder, serve, server)
    assert compared == 2
    one, batch, on_thread = map(json.loads, shell("sh calls.sh", cwd=folder, server=server).splitlines())
    assert one["content"] == "5"
    assert [entry["status"] for entry in batch["calls"]] == ["success", "error"]
    assert on_thread["thread"] == {"id": "from-curl", "version": 2}


def test_the_functions_example_runs_in_the_program_and_in_the_sandbox(tmp_path):
    printed = shell("python first.py; toolyard test", cwd=copy_of("examples/functions", tmp_path))
    assert printed.startswith("5\n") and "2 passed" in printed
