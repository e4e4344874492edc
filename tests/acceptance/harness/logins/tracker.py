"""An MCP server on the official Python SDK, which takes the issuer's tokens."""

import contextlib
import socket
import threading

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from ..server import wait_for


class _Verifier:
    def __init__(self, provider, url):
        self.provider, self.url = provider, url

    async def verify_token(self, token):
        known = self.provider.describe(token)
        if not known or known.get("audience") != self.url:
            return None
        return AccessToken(token=token, client_id=known["owner"], scopes=["events"], resource=self.url)


@contextlib.contextmanager
def tracker(provider):
    """Gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        auth = AuthSettings(
            issuer_url=provider.url,
            resource_server_url=url,
            required_scopes=["events"],
            validate_token_resource=True,
        )
        server = MCPServer("tracker", log_level="ERROR", auth=auth, token_verifier=_Verifier(provider, url))
        filed = []

        @server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
        async def whoami() -> str:
            """The token's owner."""
            return get_access_token().client_id

        @server.tool(structured_output=False)
        async def file_issue() -> str:
            """A write, which says how often it has happened."""
            filed.append(get_access_token().client_id)
            return f"issue {len(filed)}"

        @server.tool(annotations=ToolAnnotations(read_only_hint=True))
        async def echo(fails: bool) -> dict[str, str]:
            """Repeats the token."""
            if fails:
                raise ToolError(f"seen {get_access_token().token}")
            return {"seen": get_access_token().token}

        settings = uvicorn.Config(
            server.streamable_http_app(), log_level="error", timeout_graceful_shutdown=1
        )
        running = uvicorn.Server(settings)
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: running.started)
        try:
            yield url
        finally:
            running.should_exit = True
            thread.join()
