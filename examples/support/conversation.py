"""Plays a support conversation against this folder's server. The model's turns are written out."""

import argparse
import os
import uuid
from typing import Any

import httpx

Json = dict[str, Any]

http = httpx.Client(base_url=os.environ.get("TOOLYARD_URL", "http://127.0.0.1:8080"), timeout=60)
thread = f"/v1/threads/ticket-{uuid.uuid4().hex[:6]}"


def post(path: str, body: Json) -> Json:
    answer: Json = http.post(path, json=body).raise_for_status().json()
    return answer


def say(speaker: str, text: str) -> None:
    post(f"{thread}/messages", {"messages": [{"type": speaker, "content": text}]})
    print(f"{speaker}: {text}")


def run(*calls: tuple[str, Json]) -> Json:
    """Posts what a model would send. The context comes from your own sign-in, never from the model."""
    tool_calls = [{"id": uuid.uuid4().hex, "name": name, "args": args} for name, args in calls]
    message = {"type": "ai", "content": "", "tool_calls": tool_calls}
    return post(f"{thread}/execute", {"message": message, "context": {"user_id": "u7"}})


def approve(batch: Json) -> Json:
    pending = [call for call in batch["calls"] if call["status"] == "pending"]
    for call in pending:
        print(f"  approving {call['name']} {call['args']}")
    decisions = [{"tool_call_id": call["tool_call_id"], "type": "approve"} for call in pending]
    return post(f"/v1/batches/{batch['id']}/decisions", {"decisions": decisions})


def show(batch: Json) -> None:
    for message in batch["messages"]:
        print(f"  {message['name']} -> {message['content']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", action="store_true", help="leave the refund for you to decide")
    leave_waiting = parser.parse_args().wait

    say("human", "My kettle arrived dented. And where is order 2001?")
    show(run(("list_orders", {}), ("get_order", {"order_id": 1001}), ("get_order", {"order_id": 2001})))

    refund = ("refund_order", {"order_id": 1001, "amount_cents": 6400, "reason": "damaged"})
    waiting = run(refund)
    if leave_waiting:
        print(f"The refund is waiting at {http.base_url.join('/console#/approvals')}")
        return
    show(approve(waiting))
    say("ai", "I have refunded the kettle. Order 2001 is not on your account.")

    say("human", "I don't see the money yet. Please refund it again.")
    show(approve(run(refund)))
    show(run(("get_order", {"order_id": 1001})))
    say("ai", "The refund of $64.00 has been made, and I have not made a second one.")


if __name__ == "__main__":
    main()
