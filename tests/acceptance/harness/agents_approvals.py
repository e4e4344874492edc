"""A shop whose tools write to a loopback bank, which shows what really ran and how often."""

from .agents import Loopback, body


class Bank(Loopback):
    def __init__(self):
        super().__init__(lambda _path, sent: (200, sent))

    def received(self, path):
        return [request["body"] for request in self.requests if request["path"] == f"/{path}"]

    def config(self):
        def writes(path, params, **options):
            http = {"source": "bank", "method": "POST", "path": f"/{path}", "json": "{{ args }}"}
            return {"description": f"Send a {path}.", "params": params, "http": http, **options}

        amount = {"amount": {"type": "integer", "maximum": 1000}}
        lucky = [{"that": "args.amount != 13", "else": "Never thirteen."}]
        return {
            "state": {"channels": {"refunded": {"reducer": "sum"}, "notes": {"reducer": "append"}}},
            "sources": {"bank": {"kind": "http", "base_url": self.url}},
            "tools": {
                "refund": writes(
                    "refund", amount, approval=True, require=lucky, update={"refunded": "{{ args.amount }}"}
                ),
                "note": writes("note", {"text": "string"}, update={"notes": "{{ args.text }}"}),
                "peek": writes("peek", {}, effect="read"),
                "pay": writes("pay", amount, approval={"when": "args.amount > 100"}, concurrent=False),
                "offer": writes("offer", amount, approval={"expires": "300ms"}),
            },
        }


def wait(server, *calls, **options):
    """The answer to a batch that must stop for an approval."""
    answer = body(server.post_calls(*calls, **options), 202)
    assert answer["status"] == "waiting"
    return answer


def decision(gated, kind="approve", **fields):
    return {"tool_call_id": gated["id"], "type": kind, **fields}


def decide(server, batch, *decisions, headers=None, **fields):
    sent = {"decisions": list(decisions), **fields}
    return server.http.post(f"/v1/batches/{batch['id']}/decisions", json=sent, headers=headers)
