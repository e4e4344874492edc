"""A framework's calls, in a form that is the same each time that it runs them again."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any

from .._attending import Attendant
from .._json import encode
from .._plan import Plan
from ..types import Batch


def digest(*parts: object) -> str:
    canonical = json.dumps(json.loads(encode(parts)), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()[:32]


@dataclasses.dataclass(frozen=True)
class Turn:
    """One message of the model's, and what it answers."""

    thread: str
    question: str
    """The text of the user's last message."""
    question_id: str
    """The same throughout the answer to that message. The server starts a turn at each new one."""
    position: str
    """A digest of what led here, which a retry shares and a later message does not."""
    context: Mapping[str, Any] = dataclasses.field(hash=False)


@dataclasses.dataclass
class Call:
    turn: Turn
    id: str
    name: str
    args: Any
    is_approved: bool = False
    edited_args: Mapping[str, Any] | None = None
    peers: Collection[str] = ()
    """The ids of the other calls of its turn, where the framework tells them."""
    reply: Callable[[Attendant], Plan[None]] | None = None
    """Posts what was said to its batch, while that was paused."""

    @property
    def args_to_run(self) -> Any:
        return self.args if self.edited_args is None else self.edited_args

    @functools.cached_property
    def mark(self) -> str:
        """Some providers number each message's calls from 0, so an id alone would make a new call a retry."""
        return digest(self.turn.position, self.id, self.name, self.args)


class Paused(Exception):
    """The calls' batch waits for the framework's caller. Running them again goes on with it."""

    def __init__(self, own: Batch, waiting: Batch) -> None:
        super().__init__(f"The batch {waiting['id']} waits.")
        self.waiting = waiting
        """That batch, or one of a subagent's."""
        self.spokesman = own["pending"][0]["tool_call_id"]
        """The one call that puts the questions, for all of them."""


@dataclasses.dataclass
class Answer:
    message: dict[str, Any]
    """A tool message, in LangChain's format."""

    @property
    def is_error(self) -> bool:
        return bool(self.message.get("status") == "error")

    @property
    def parts(self) -> list[dict[str, Any]]:
        """`{"type": "text", "text"}` and `{"type": "image", "base64", "mime_type"}`."""
        content = self.message["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)

    @property
    def text(self) -> str:
        return "\n".join(part["text"] for part in self.parts if part["type"] == "text")

    @property
    def has_images(self) -> bool:
        return any(part["type"] == "image" for part in self.parts)
