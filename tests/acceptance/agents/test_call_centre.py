"""examples/call-centre, played by its own client against a scripted model."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys

from harness import ROOT
from harness.agents import Loopback, Thread, completion

ACCOUNT = {"name": "Ada Byrne", "email": "Ada@Example.com", "plan": "fibre"}
REPORTS = [
    {"topic": "outage", "summary": "The line is down."},
    {"topic": "billing", "summary": "Charged twice in May."},
]

# What the customer says, and then each step of the model: who must be speaking, and its words or its call.
BEFORE_THE_RESTART = {
    "Hello": [("greeting", "How can I help?")],
    "I'd like an account": [("greeting", ("redirect", {"agent": "signup"})), ("signup", "Your name?")],
    "Ada Byrne": [("signup", "Your email address?")],
}
AFTER_THE_RESTART = {
    "Ada@Example.com": [("signup", "Which plan?")],
    "Fibre": [("signup", ("sign_up", ACCOUNT)), ("signup", "Your account is number 1.")],
    "Thanks": [("greeting", "Anything else?")],
    "My line is down": [
        ("greeting", ("redirect", {"agent": "report"})),
        ("report", ("file_report", REPORTS[0])),
        ("report", "The outage is on file."),
    ],
    "And I was charged twice": [
        ("greeting", ("redirect", {"agent": "report"})),
        ("report", ("file_report", REPORTS[1])),
        ("report", "So is that."),
    ],
}
STEPS = [step for steps in (BEFORE_THE_RESTART | AFTER_THE_RESTART).values() for step in steps]

AGENTS = {
    "greeting": ("You answer the phone", {"redirect"}),
    "signup": ("You open accounts", {"sign_up", "hand_back"}),
    "report": ("You take reports", {"file_report", "hand_back"}),
}


def play(server, model, script):
    options = ["--toolyard", server.url, "--endpoint", f"{model.url}/v1", "--model", "scripted"]
    client = subprocess.run(
        [sys.executable, server.folder / "call_centre.py", *options],
        input="\n".join(script),
        env={"OPENAI_API_KEY": "model-key"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert client.returncode == 0, client.stderr
    spoken = [
        f"{agent}: {said}" for steps in script.values() for agent, said in steps if isinstance(said, str)
    ]
    assert client.stdout.splitlines() == spoken


def test_the_call_centre_hands_over_and_back_on_one_thread_across_a_restart(serve, database, tmp_path):
    folder = tmp_path / "call-centre"
    shutil.copytree(ROOT / "examples/call-centre", folder, ignore=shutil.ignore_patterns("data"))
    server, steps = serve(folder=folder, database=database), iter(STEPS)
    with contextlib.closing(Loopback(lambda *_: (200, completion(next(steps)[1])))) as model:
        play(server, model, BEFORE_THE_RESTART)
        server.kill()
        server.start()
        play(server, model, AFTER_THE_RESTART)

    for (agent, _), request in zip(STEPS, model.requests, strict=True):
        opening, tools = AGENTS[agent]
        assert request["body"]["messages"][0]["content"].startswith(opening)
        assert {tool["function"]["name"] for tool in request["body"]["tools"]} == tools
        assert (request["path"], request["headers"]["Authorization"]) == (
            "/v1/chat/completions",
            "Bearer model-key",
        )

    seen = [request["body"]["messages"] for request in model.requests]
    assert seen[6][-1]["content"] == "Opened account 1 on the fibre plan."
    assert "Ada Byrne, who holds account 1" in seen[7][0]["content"]
    heard = [message["content"] for message in seen[-1] if message["role"] == "user"]
    assert heard == [*BEFORE_THE_RESTART, *AFTER_THE_RESTART]

    assert Thread(server, "call-1").read()["state"]["reports"] == REPORTS
    with contextlib.closing(sqlite3.connect(folder / "data/customers.db")) as customers:
        assert customers.execute("select * from accounts").fetchall() == [
            (1, "Ada Byrne", "ada@example.com", "fibre")
        ]
