"""Requests that fail raise these. A call that fails does not: it is a result for the model."""

from typing import Any

from .types import Batch, CallResult, Message


class ToolyardError(Exception):
    """The base of this package's errors."""

    idempotency_key: str | None = None
    """Sending the same batch with this key later is safe, whatever became of this attempt."""


class ConnectionFailed(ToolyardError):
    """No whole answer arrived. The request may have been carried out."""


class StartFailed(ToolyardError):
    """`local` could not start its server. For a mistake in the config, these are the server's words."""


class ApprovalRequired(ToolyardError):
    """A single call has no result yet, because it waits in `batch`: for a decision, a login or the like."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self.batch = batch

    def __str__(self) -> str:
        if any(each["kind"] == "authorization" for each in self.batch.get("pending", [])):
            return f"The call waits for its user to log in, at the link in the batch {self.batch['id']}."
        return f"The call waits for a decision on the batch {self.batch['id']}."


class APIError(ToolyardError):
    """The server refused the request. `code` is stable; `problem` is the whole body."""

    def __init__(self, status: int, problem: dict[str, Any], retry_after: float | None = None) -> None:
        super().__init__(status, problem, retry_after)
        self.status = status
        self.problem = problem
        self.retry_after = retry_after
        self.code: str = problem.get("code", "http_error")
        self.detail: str = problem.get("detail", "")
        self.batch_id: str | None = problem.get("batch_id")

    def __str__(self) -> str:
        return f"{self.status} {self.code}: {self.detail}"


class ToolFailed(APIError):
    """A call failed under `on_error: raise`. The results of the whole batch are here."""

    @property
    def calls(self) -> list[CallResult]:
        return list(self.problem.get("calls", []))

    @property
    def messages(self) -> list[Message]:
        return list(self.problem.get("messages", []))
