"""LangGraph's `interrupt()` with no graph: each is a question, and the tool runs again after each answer."""

import itertools
import types
from concurrent.futures import Future
from typing import Any

from .._json import encode, given
from ..runtime import Runtime
from .frames import Reported


class Interrupts:
    def __init__(self, rt: Runtime) -> None:
        self._requests = rt._requests
        self.answers: list[Any] = []

    def for_config(self) -> dict[str, Any]:
        """What `interrupt` looks for in a run's config. LangGraph has no public names for these."""
        self._requests.rewind()
        scratchpad = types.SimpleNamespace(
            interrupt_counter=itertools.count().__next__,
            resume=list(self.answers),
            get_null_resume=lambda _: None,
        )
        return {"__pregel_scratchpad": scratchpad, "__pregel_send": lambda _: None, "checkpoint_ns": ""}

    def ask(self, raised: Exception) -> "Future[Any]":
        if not self._requests.is_durable:
            raise Reported(message="This tool calls LangGraph's `interrupt`, for which it must be `durable`.")
        [interrupt, *_] = raised.args[0]
        message = interrupt.value if isinstance(interrupt.value, str) else encode(interrupt.value).decode()
        question = given(message=message, schema=getattr(interrupt, "response_schema", None))
        # Not through `start`, which would give a question that is asked twice its first answer.
        return self._requests._send({"wait": {"ask": question}}, lambda answer: answer)
