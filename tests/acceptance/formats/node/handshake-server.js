// An MCP server on the 1.x TypeScript SDK, which knows only the revisions with a handshake.

import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const tool = (name, properties = {}) => ({ name, inputSchema: { type: "object", properties } });
const pages = [
  { tools: [tool("files/read"), tool("broken", { size: { type: "whole" } })], nextCursor: "1" },
  { tools: [tool("files.read")] },
];

const server = new Server({ name: "older", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, ({ params }) => pages[params?.cursor ?? 0]);
server.setRequestHandler(CallToolRequestSchema, ({ params }) => ({
  content: [
    { type: "text", text: params.name },
    { type: "resource", resource: { uri: "notes://1", text: "A note" } },
    { type: "resource_link", uri: "notes://2", name: "Another" },
    { type: "audio", data: "AAAA", mimeType: "audio/wav" },
  ],
}));
await server.connect(new StdioServerTransport());
