"""Real servers and databases for the acceptance tests and the benchmarks."""

from .databases import Postgres, free_port
from .server import BINARY, ROOT, Server, call, cli, wait_for

__all__ = ["BINARY", "ROOT", "Postgres", "Server", "call", "cli", "free_port", "wait_for"]
