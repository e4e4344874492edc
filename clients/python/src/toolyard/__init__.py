"""A client for Toolyard, the place where an agent's tool calls run."""

from .client import AsyncToolyard, Toolyard
from .errors import APIError, ApprovalRequired, ConnectionFailed, ToolFailed, ToolyardError

__all__ = [
    "APIError",
    "ApprovalRequired",
    "AsyncToolyard",
    "ConnectionFailed",
    "ToolFailed",
    "Toolyard",
    "ToolyardError",
]
