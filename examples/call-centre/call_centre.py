"""Talk to the call centre. Toolyard holds the conversation, so this loop keeps nothing."""

import argparse
import json
import os
import sys
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import Request, urlopen

MAX_STEPS = 10


def post(url: str, body: dict[str, Any], key: str | None) -> Any:
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
    try:
        with urlopen(Request(url, json.dumps(body).encode(), headers), timeout=300) as response:
            return json.load(response)
    except HTTPError as error:
        sys.exit(f"{url} answered {error.code}: {error.read().decode(errors='replace')}")
    except URLError as error:
        sys.exit(f"{url} cannot be reached: {error.reason}")


def take_turn(text: str, thread: str, endpoint: str, model: str) -> None:
    """Adds the customer's words, then runs the model and its tools until an agent has answered."""
    toolyard_key, model_key = os.environ.get("TOOLYARD_API_KEY"), os.environ.get("OPENAI_API_KEY")
    post(f"{thread}/messages", {"messages": [{"role": "user", "content": text}]}, toolyard_key)
    for _ in range(MAX_STEPS):
        prompt = post(f"{thread}/prompt", {"format": "openai"}, toolyard_key)
        completion = post(f"{endpoint}/chat/completions", {"model": model, **prompt["request"]}, model_key)
        answer = post(f"{thread}/execute", {"message": completion}, toolyard_key)
        if said := completion["choices"][0]["message"].get("content"):
            print(f"{prompt['agent']}: {said}", flush=True)
        if answer["next"] != "model":
            return
    print(f"The model was still calling tools after {MAX_STEPS} steps.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endpoint", required=True, help="an OpenAI-compatible base URL, ending in /v1")
    parser.add_argument("--model", required=True)
    parser.add_argument("--toolyard", default="http://127.0.0.1:8080")
    parser.add_argument("--thread", default="call-1", help="give the same one to carry on a conversation")
    options = parser.parse_args()
    thread = f"{options.toolyard.rstrip('/')}/v1/threads/{quote(options.thread, safe='')}"
    for line in sys.stdin:
        if text := line.strip():
            take_turn(text, thread, options.endpoint.rstrip("/"), options.model)


if __name__ == "__main__":
    main()
