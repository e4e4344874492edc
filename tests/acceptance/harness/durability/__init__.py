"""What the durability tests share: an upstream that counts effects, a faulty link to Postgres, and tools."""

from .proxy import Proxy
from .requests import ASYNC, ai, codes, contents, keyed, pages, problem, transcript, unique
from .tools import config, http_tool
from .upstream import Upstream

__all__ = [
    "ASYNC",
    "Proxy",
    "Upstream",
    "ai",
    "codes",
    "config",
    "contents",
    "http_tool",
    "keyed",
    "pages",
    "problem",
    "transcript",
    "unique",
]
