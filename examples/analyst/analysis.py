"""Plays an analysis against this folder's server. The model's turns are written out."""

import base64
import os
import uuid
from pathlib import Path
from typing import Any

import httpx

Json = dict[str, Any]

QUERY = "select region, day, revenue from sales where day < '2025-04-01' or day >= '2025-10-01'"
CODE = """\
import collections, csv
first, last = collections.Counter(), collections.Counter()
for row in csv.DictReader(open("sales.csv")):
    (first if row["day"] < "2025-04" else last)[row["region"]] += int(row["revenue"])
growth = {region: round(100 * (last[region] / first[region] - 1)) for region in first}
ranked = sorted(growth.items(), key=lambda pair: -pair[1])

print("%s grew fastest, by %d%%." % ranked[0])
"""
# It finds `ranked` where the call before it left it.
CHART = """\
import matplotlib.pyplot as plt
plt.bar(*zip(*ranked))
plt.title("Revenue growth, Q1 to Q4 (%)")
plt.show()
"""

http = httpx.Client(base_url=os.environ.get("TOOLYARD_URL", "http://127.0.0.1:8080"), timeout=60)
thread = f"/v1/threads/analysis-{uuid.uuid4().hex[:6]}"


def say(speaker: str, text: str) -> None:
    http.post(
        f"{thread}/messages", json={"messages": [{"type": speaker, "content": text}]}
    ).raise_for_status()
    print(f"{speaker}: {text}")


def run(*calls: tuple[str, Json]) -> Json:
    tool_calls = [{"id": uuid.uuid4().hex, "name": name, "args": args} for name, args in calls]
    body = {"message": {"type": "ai", "content": "", "tool_calls": tool_calls}, "on_error": "raise"}
    batch: Json = http.post(f"{thread}/execute", json=body).raise_for_status().json()
    for message in batch["messages"]:
        text = message["content"] if isinstance(message["content"], str) else "[an image]"
        print(f"  {message['name']} -> {text[:80]}{'...' if len(text) > 80 else ''}")
    return batch


def main() -> None:
    say("human", "Which region grew fastest from Q1 to Q4? Chart it.")
    run(("sql_tables", {}), ("sql_describe", {"tables": ["sales"]}))

    # These three work in one folder, so they run in order although they come in one message.
    batch = run(
        ("sql_query", {"query": QUERY, "save_as": "sales.csv"}),
        ("run_python", {"code": CODE}),
        ("run_python", {"code": CHART}),
    )
    say("ai", batch["messages"][1]["content"])

    (chart,) = batch["messages"][2]["content"]
    saved = Path("data/growth.png")
    saved.parent.mkdir(exist_ok=True)
    saved.write_bytes(base64.b64decode(chart["base64"]))
    print(f"Saved {saved}")


if __name__ == "__main__":
    main()
