"""A lead agent and its two subagents. `thread.run` runs all three, and `ask` is how they reach you."""

import argparse
import os
from typing import Any

from openai import OpenAI

from toolyard import Toolyard
from toolyard.types import PendingCall


def ask(pending: PendingCall) -> Any:
    if pending["kind"] == "approval":
        return input(f"{pending['summary']} [y/n] ") == "y"
    choices, said = pending["schema"]["enum"], None
    while said not in choices:
        said = input(f"{pending['message']} [{' / '.join(choices)}] ")
    return said


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("request", nargs="?", help="leave it out to go on with what was asked before")
    parser.add_argument("--endpoint", required=True, help="an OpenAI-compatible base URL, ending in /v1")
    parser.add_argument("--model", required=True)
    parser.add_argument("--toolyard", default="http://127.0.0.1:8080")
    parser.add_argument("--thread", default="trip-1")
    options = parser.parse_args()
    llm = OpenAI(base_url=options.endpoint, api_key=os.environ.get("OPENAI_API_KEY", "none"))

    def model(request: dict[str, Any]) -> Any:
        return llm.chat.completions.create(model=options.model, **request)

    with Toolyard(options.toolyard) as yard:
        thread = yard.thread(options.thread)
        if options.request:
            thread.add_messages([options.request])
        thread.run(model, format="openai", ask=ask)
        print(list(thread.messages("openai"))[-1]["content"])


if __name__ == "__main__":
    main()
