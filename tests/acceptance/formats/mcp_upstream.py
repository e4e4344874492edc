"""An MCP server on the official Python SDK: `mcp_upstream.py stdio`, `http PORT` or `handshake PORT`."""

import asyncio
import base64
import os
import sys
from pathlib import Path

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel
from starlette.responses import JSONResponse

server = MCPServer("upstream", log_level="ERROR")
READS = ToolAnnotations(read_only_hint=True)
two_calls = asyncio.Semaphore(0), asyncio.Semaphore(0)
cancelled = []


class Weather(BaseModel):
    city: str
    degrees: int


@server.tool(name="weather.today", annotations=READS)
def weather(city: str, degrees: int = 20) -> Weather:
    """Today's weather."""
    return Weather(city=city, degrees=degrees)


@server.tool(annotations=READS, structured_output=False)
def picture(data: str):
    """The image that it was given."""
    return ["A map", Image(data=base64.b64decode(data), format="png")]


@server.tool(annotations=READS)
def refuse() -> str:
    """Always fails."""
    raise ToolError("No such city.")


@server.tool(annotations=READS)
def about(context: Context) -> dict[str, str | int | None]:
    """What this server knows of itself and of the request."""
    request = context.request_context.request
    return {
        "pid": os.getpid(),
        "cancelled": len(cancelled),
        "revision": context.request_context.protocol_version,
        "token": request.headers.get("x-token") if request else os.environ.get("TOKEN"),
        "leaked": os.environ.get("SERVER_SECRET"),
    }


@server.tool(annotations=READS, structured_output=False)
async def meet(side: int) -> str:
    """Returns only once the other side has been called too."""
    two_calls[1 - side].release()
    await two_calls[side].acquire()
    return "met"


@server.tool(annotations=READS, structured_output=False)
async def hang() -> str:
    """Never returns."""
    try:
        await asyncio.Event().wait()
    finally:
        cancelled.append("hang")


@server.tool(annotations=ToolAnnotations(idempotent_hint=True), structured_output=False)
def save() -> str:
    """Safe to repeat."""
    return "saved"


@server.tool(structured_output=False)
def send() -> str:
    """Says nothing of its effect, so it counts as a write."""
    return "sent"


@server.tool()
def charge_and_crash(ledger: str) -> str:
    """Takes effect, and dies before it can say so."""
    with Path(ledger).open("a") as file:
        file.write("charged\n")
    os._exit(1)


def only_with_a_handshake(app):
    """Refuses the stateless revision, as a server from before it does."""

    async def older(scope, receive, send):
        if (b"mcp-protocol-version", b"2026-07-28") in scope.get("headers", []):
            error = {"code": -32600, "message": "Bad Request: Missing session ID"}
            return await JSONResponse({"jsonrpc": "2.0", "id": "server-error", "error": error}, 400)(
                scope, receive, send
            )
        await app(scope, receive, send)

    return older


if __name__ == "__main__":
    if sys.argv[1] == "stdio":
        server.run()
    else:
        app = server.streamable_http_app()
        app = only_with_a_handshake(app) if sys.argv[1] == "handshake" else app
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="error")
