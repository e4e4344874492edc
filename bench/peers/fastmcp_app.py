"""FastMCP, stateless and answering in plain JSON, so that any worker can take any request."""

# FastMCP is installed only in the peers' own environment.
# mypy: disable-error-code="import-not-found"

from fastmcp import FastMCP


async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


server = FastMCP("bench")
server.tool(add)
app = server.http_app(path="/mcp", stateless_http=True, json_response=True)
