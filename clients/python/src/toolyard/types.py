"""The API's JSON, typed. Answers are plain dicts, so fields that a newer server adds come through."""

import datetime
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, Protocol
from uuid import UUID

from typing_extensions import NotRequired, TypedDict

Message = Any
"""A message in a provider's own shape. It is `Any` so that every SDK's parameter types accept it."""

Id = str | UUID | int
"""An id that the caller chooses. It is sent as its text."""


class Readable(Protocol):
    def read(self, size: int = ..., /) -> bytes | str: ...


FileData = str | bytes | bytearray | memoryview | os.PathLike[str] | Readable

Format = Literal[
    "langchain",
    "openai",
    "openai-responses",
    "anthropic",
    "gemini",
    "interactions",
    "bedrock",
    "ollama",
    "vercel",
]
BatchStatus = Literal["running", "waiting", "completed", "failed", "cancelled"]
CallStatus = Literal["success", "error", "pending", "waiting", "running"]
DecisionType = Literal["approve", "edit", "reject", "respond"]
Content = str | list[dict[str, Any]]


Moment = str | datetime.date | datetime.timedelta
"""A time, a date, or a period before now such as `24h`. A `datetime` with no zone is local."""


class CallError(TypedDict):
    code: str
    type: str
    message: str
    retryable: bool
    retry_after_ms: NotRequired[int]


class FileRef(TypedDict):
    source: str
    path: str
    size: int


class NestedCall(TypedDict):
    name: str
    status: Literal["success", "error"]
    duration_ms: float
    code: NotRequired[str]


class Decided(TypedDict):
    type: DecisionType
    by: str
    at: str
    args: NotRequired[dict[str, Any]]
    message: NotRequired[str]


class NestedDecision(Decided):
    id: str
    name: str


class CallResult(TypedDict):
    tool_call_id: str
    name: str
    status: CallStatus
    started_ms: NotRequired[float]
    duration_ms: NotRequired[float]
    artifact: NotRequired[Any]
    update: NotRequired[dict[str, Any]]
    goto: NotRequired[list[str]]
    files: NotRequired[list[FileRef]]
    repairs: NotRequired[list[str]]
    via: NotRequired[str]
    nested: NotRequired[list[NestedCall]]
    error: NotRequired[CallError]
    decision: NotRequired[Decided]
    nested_decisions: NotRequired[list[NestedDecision]]
    job: NotRequired[str]
    progress: NotRequired[Any]


class CallAnswer(CallResult):
    content: Content


class RecordedCall(CallResult):
    batch_id: str
    index: NotRequired[int]
    thread: NotRequired[str]
    caller: NotRequired[str]
    user: NotRequired[str]
    created_at: str
    expires_at: NotRequired[str]
    args: NotRequired[dict[str, Any]]
    args_cut: NotRequired[bool]
    content: NotRequired[str]


class Figures(TypedDict):
    calls: int
    errors: int
    p50_ms: float
    p95_ms: float


class StepStatistics(Figures):
    at: str


class ToolStatistics(Figures):
    name: str
    codes: dict[str, int]
    series: NotRequired[list[StepStatistics]]


class Statistics(TypedDict):
    tools: list[ToolStatistics]
    since: str
    until: str


PendingKind = Literal["approval", "client", "input", "callback", "timer", "subagent", "authorization"]


class PendingCall(TypedDict):
    id: str
    kind: PendingKind
    tool_call_id: str
    name: str
    status: Literal["pending"]
    index: int
    args: dict[str, Any]
    expires_at: str
    summary: NotRequired[str]
    message: NotRequired[str]
    key: NotRequired[str]
    schema: NotRequired[Any]
    thread: NotRequired[str]
    agent: NotRequired[str]
    source: NotRequired[str]
    url: NotRequired[str]
    secret_context: NotRequired[list[str]]


class Ignored(TypedDict):
    id: NotRequired[str]
    tool_call_id: NotRequired[str]
    index: NotRequired[int]
    reason: str
    decision: NotRequired[Decided]


class ThreadVersion(TypedDict):
    id: str
    version: int


class Batch(TypedDict):
    id: str
    status: BatchStatus
    format: Format
    messages: list[Message]
    calls: list[CallResult]
    pending: NotRequired[list[PendingCall]]
    ignored: NotRequired[list[Ignored]]
    changed: NotRequired[dict[str, Any]]
    goto: list[str]
    next: NotRequired[Literal["model", "end", "approval", "pending"]]
    agent: NotRequired[str]
    thread: NotRequired[ThreadVersion]
    user: NotRequired[str]
    created_at: str


class Started(TypedDict):
    event: Literal["started"]
    index: int
    tool_call_id: str
    name: str


class Progress(TypedDict):
    event: Literal["progress"]
    index: int
    tool_call_id: str
    name: str
    progress: Any


class Result(CallAnswer):
    event: Literal["result"]
    index: int


class Done(TypedDict):
    event: Literal["done"]
    batch: Batch


Event = Started | Progress | Result | Done


class Decision(TypedDict):
    type: DecisionType
    id: NotRequired[str]
    tool_call_id: NotRequired[str]
    index: NotRequired[int]
    args: NotRequired[Mapping[str, Any]]
    message: NotRequired[str]


class Answer(TypedDict):
    id: str
    result: NotRequired[Any]
    error: NotRequired[str]


class Tool(TypedDict):
    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: NotRequired[dict[str, Any]]
    effect: Literal["read", "idempotent", "write"]
    approval: bool
    return_direct: bool
    tags: list[str]
    deferred: NotRequired[bool]
    metadata: NotRequired[dict[str, Any]]


class Task(TypedDict):
    batch_id: str
    tool_call_id: str


class ThreadState(ThreadVersion):
    state: dict[str, Any]
    agent: NotRequired[str | None]
    open_batch: NotRequired[str]
    last_batch: NotRequired[str]
    parent: NotRequired[str]
    task: NotRequired[Task]
    created_at: str
    updated_at: str


class Writer(TypedDict):
    tool_call_id: str
    name: str
    channels: list[str]


class HistoryEntry(TypedDict):
    version: int
    created_at: str
    kind: str
    by: str
    batch_id: NotRequired[str]
    writers: NotRequired[list[Writer]]
    agent: NotRequired[str]
    changed: dict[str, Any]
    messages_added: int
    messages_removed: int


class Prompt(TypedDict):
    agent: NotRequired[str | None]
    request: dict[str, Any]


class Preview(TypedDict):
    needs_approval: bool


class FileEntry(TypedDict):
    name: str
    path: str
    type: Literal["file", "folder", "other"]
    size: int


class Item(TypedDict):
    namespace: list[str]
    key: str
    value: Any
    created_at: str
    updated_at: str
    expires_at: NotRequired[str]
    score: NotRequired[float]


class Found(TypedDict):
    items: list[Item]
    next_cursor: NotRequired[str]
    warning: NotRequired[str]


class Connection(TypedDict):
    source: str
    user: str
    scopes: list[str]
    created_at: str
    updated_at: str


class Link(TypedDict):
    url: str
    expires_at: str


class OnceKey(TypedDict):
    id: str
    tool: str
    state: Literal["held", "done", "unknown"]
    batch_id: str
    created_at: str
    expires_at: str


class ErrorHandler(TypedDict, total=False):
    message: str
    catch: Sequence[str]


OnError = Literal["report", "raise"] | ErrorHandler


class Preconditions(TypedDict, total=False):
    expected_version: int
    on_pending: Literal["reject"]


class BatchOptions(TypedDict, total=False):
    tool_calls: Sequence[object]
    messages: Sequence[object]
    state: Mapping[str, Any]
    context: Mapping[str, Any]
    toolset: str
    format: Format
    messages_key: str
    on_error: OnError
    idempotency_key: str | UUID | Literal[False]
    """A fresh one unless given. `False` sends none, so nothing that may have arrived is sent again."""


class StatelessOptions(BatchOptions, total=False):
    reduce: bool
    thread_id: Id
    """Scopes files and limits, without storing a conversation."""


class ThreadOptions(BatchOptions, Preconditions, total=False):
    pass


Model = Callable[[dict[str, Any]], object]
"""Takes the `request` of `prompt`, and gives the provider's response."""

OnAuthorization = Callable[[PendingCall], object]
"""Is given an `authorization` for each login that is needed, to show its `url`. The client then waits."""


class Answering(TypedDict, total=False):
    """How this program itself ends the waits of a batch."""

    client_tools: Mapping[str, Callable[..., Any]]
    """By name, the functions of the tools that have `client: true`. Each gets its arguments by name."""
    ask: Callable[[PendingCall], Any]
    """Is given each `approval` and `input`. It gives a boolean or a decision, or the answer."""
    on_authorization: OnAuthorization
    secret_context: Collection[str]
    """The server's `auth.secret_context` keys, which are sent again with each reply."""


class ExecuteOptions(StatelessOptions, Answering, total=False):
    pass


class ThreadExecuteOptions(ThreadOptions, Answering, total=False):
    pass


class Waiting(TypedDict, total=False):
    """How an adapter ends the waits that arise while its calls run."""

    client_tools: Mapping[str, Callable[..., Any]]
    ask: Callable[[PendingCall], Any]
    on_authorization: OnAuthorization
    subagent_model: Model
    """Runs the subagents, as `thread.run` would."""
    subagent_format: Format
