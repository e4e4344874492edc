"""Answers an OpenAI message with the standard library alone, against the starter config."""

import json
import os
import urllib.request

URL = os.environ.get("TOOLYARD_URL", "http://127.0.0.1:8080")

# What `completion.choices[0].message.model_dump()` gives.
message = {
    "role": "assistant",
    "tool_calls": [
        {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2, "b": 3}'}},
        {"id": "c2", "type": "function", "function": {"name": "my_orders", "arguments": "{}"}},
    ],
}

body = json.dumps({"message": message, "context": {"user_id": "u8"}}).encode()
request = urllib.request.Request(f"{URL}/v1/execute", body, {"Content-Type": "application/json"})
with urllib.request.urlopen(request, timeout=60) as response:
    answer = json.load(response)

# Append these to the conversation, and call the model again.
for result in answer["messages"]:
    print(json.dumps(result))
