"""examples/team, played by its own program against a scripted model."""

import contextlib
import shutil
import subprocess
import sys
import threading

from harness import ROOT
from harness.agents import Loopback, completion

TASKS = [("task", {"agent": agent, "description": "Lyon, 4 people."}) for agent in ("travel", "lodging")]
FIRST_CALLS = {
    "You plan": TASKS,
    "Find the": [("find_trains", {"city": "Lyon"})],
    "Book a h": [("arrange_hotel", {"city": "Lyon", "people": 4})],
}


def test_subagents_work_at_once_and_one_stops_for_a_person_across_a_restart(serve, database, tmp_path):
    folder = shutil.copytree(ROOT / "examples/team", tmp_path / "team", ignore=shutil.ignore_patterns("data"))
    server, both_subagents = serve(folder=folder, database=database), threading.Barrier(2)

    def answer(path, request):
        """Each agent makes its calls, and then says what they gave."""
        messages = request["messages"]
        if results := [message["content"] for message in messages if message["role"] == "tool"]:
            return 200, completion(" ".join(results))
        calls = FIRST_CALLS[messages[0]["content"][:8]]
        if calls is not TASKS:
            both_subagents.wait(30)
        return 200, completion(*calls)

    def play(typed, *request):
        options = ["--toolyard", server.url, "--endpoint", f"{model.url}/v1", "--model", "scripted"]
        command = [sys.executable, folder / "team.py", *options, *request]
        return subprocess.run(command, input=typed, capture_output=True, text=True, timeout=120)

    with contextlib.closing(Loopback(answer)) as model:
        left = play("", "Plan a trip to Lyon for 4.")
        assert left.stdout == "Which hotel in Lyon? [Station Inn / Riverside] ", left.stderr
        server.kill()
        server.start()
        done = play("Ritz\nRiverside\ny\n")

    assert "Book 4 rooms at the Riverside? [y/n] To Lyon: 07:04" in done.stdout, done.stderr
    assert done.stdout.endswith("Booked 4 rooms at the Riverside.\n")
    assert len(model.requests) == 6
    bookings = server.http.post("/v1/store/search", json={"namespace": ["bookings"]}).json()["items"]
    assert [booking["value"] for booking in bookings] == [{"hotel": "Riverside", "people": 4}]
