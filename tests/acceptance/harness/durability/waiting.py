"""Tools that wait, and short ways to end their waits."""

from ..server import wait_for
from .tools import config, http_tool

PUBLIC_URL = "https://toolyard.test"
#: Gives a callback's token to the upstream, as a script would give its URL to an outside job.
HAND_OUT = "await rt.call('put', {name: args.name + '.' + url.split('/').pop()})"


def durable(script, *uses, **options):
    params = {"name": {"type": "string", "default": ""}}
    uses = list(uses or ["look", "put", "charge", "wire", "locate"])
    return {
        "description": "Wait.",
        "params": params,
        "durable": True,
        "uses": uses,
        "script": script,
    } | options


def waiting_config(upstream, tools=None, **sections):
    standard = {
        "wire": http_tool("POST", approval=True),
        "locate": {"description": "Ask the browser.", "params": {"name": "string"}, "client": True},
    }
    toolkits = {"jobs": {"kind": "jobs"}, "team": {"kind": "subagents", "agents": ["helper"]}}
    toolkits |= sections.pop("toolkits", {})
    settings = config(
        upstream, standard | (tools or {}), server={"public_url": PUBLIC_URL}, toolkits=toolkits
    )
    everything = [*settings["tools"], *toolkits]
    agents = {
        "lead": {"prompt": "Plan and delegate.", "tools": everything},
        "helper": {"description": "Does a part.", "prompt": "Do the task.", "tools": list(everything)},
    }
    return settings | {"routing": {"start": "lead", "agents": agents}} | sections


def body(response, status):
    assert response.status_code == status, response.text
    return response.json()


def waits(server, *calls, **options):
    """The answer to a batch that must come to wait."""
    batch = body(server.post_calls(*calls, **options), 202)
    assert batch["status"] == "waiting", batch
    return batch


def kinds(batch):
    return [pending["kind"] for pending in batch.get("pending", [])]


def answer(server, batch, *answers, headers=None, **fields):
    """An answer with no `id` is for the first entry of `pending`."""
    answers = [{"id": batch["pending"][0]["id"]} | one for one in answers]
    return server.http.post(
        f"/v1/batches/{batch['id']}/answers", json={"answers": answers, **fields}, headers=headers
    )


def decide(server, batch, type="approve", entry=0, **fields):
    decisions = [{"id": batch["pending"][entry]["id"], "type": type, **fields}]
    return server.http.post(f"/v1/batches/{batch['id']}/decisions", json={"decisions": decisions})


def read(server, batch):
    return server.http.get(f"/v1/batches/{batch if isinstance(batch, str) else batch['id']}").json()


def comes_to(server, batch, status="completed", seconds=30):
    return wait_for(lambda: (now := read(server, batch)).get("status") == status and now, seconds)


def callback_path(upstream, name):
    """That of the callback which `HAND_OUT` gave away."""
    (effect,) = wait_for(lambda: [effect for effect in upstream.counts() if effect.startswith(f"{name}.")])
    return "/v1/callbacks/" + effect.removeprefix(f"{name}.")


def say(server, thread, text):
    """A model's last word on a thread."""
    return server.http.post(f"/v1/threads/{thread}/execute", json={"type": "ai", "content": text})
