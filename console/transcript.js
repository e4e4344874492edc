// A thread's messages. The server converts every provider's format to LangChain's, so this knows only that one.

import { get, path } from "./api.js";
import { badge, code, empty, folded, h, json, paged, pairs, pretty, spaced } from "./dom.js";

/** @typedef {import("./api.js").JsonObject} JsonObject */

const SPEAKERS = new Map([
  ["human", "User"],
  ["user", "User"],
  ["ai", "Assistant"],
  ["assistant", "Assistant"],
  ["system", "System"],
]);

/** @param {string} threadId */
export function transcript(threadId) {
  /** @param {string} [cursor] */
  async function load(cursor) {
    const page = await get(path`/v1/threads/${threadId}/messages`, { format: "langchain", limit: 200, cursor });
    return { items: page.messages.map(message), next: page.next_cursor };
  }
  return paged(load, { more: "Later messages", none: empty("No messages", "Nothing has been said on this thread.") });
}

/** A message's fields, whether it is flat, `{type, data}` or `{lc, id, kwargs}`. @param {JsonObject} stored @returns {JsonObject} */
function unwrap(stored) {
  const name = String(stored.kwargs ? stored.id.at(-1) : (stored.type ?? stored.role ?? "ai"));
  return { ...(stored.kwargs ?? stored.data ?? stored), type: name.replace(/Message(Chunk)?$/, "").toLowerCase() };
}

/** @param {JsonObject} stored */
function message(stored) {
  const fields = unwrap(stored);
  if (fields.type === "tool") {
    const failed = fields.status === "error";
    return h(
      "article",
      `message result${failed ? " failed" : ""}`,
      h(
        "div",
        "row",
        h("span", "hint", "Result of"),
        h("span", "name", fields.name ?? fields.tool_call_id),
        failed && badge("error"),
      ),
      result(fields.content),
      fields.artifact != null && folded("Artifact", json(fields.artifact)),
    );
  }
  const speaker = SPEAKERS.get(fields.type) ?? fields.type;
  const calls = [...(fields.tool_calls ?? []), ...(fields.invalid_tool_calls ?? [])];
  return h(
    "article",
    speaker === "User" ? "message user" : "message",
    h("h4", {}, speaker),
    content(fields.content, (text) => h("p", "said", text)),
    calls.map(call),
  );
}

/** One line, which opens to show the arguments in full. @param {JsonObject} made */
function call({ name, args }) {
  const hasNames = typeof args === "object" && Object.keys(args ?? {}).length > 0;
  return h(
    "details",
    "call",
    h("summary", {}, h("span", "name", name), h("span", "hint", pretty(args, Infinity).slice(0, 300))),
    hasNames ? pairs(args) : json(args),
  );
}

/** What a tool answered. @param {unknown} blocks */
export function result(blocks) {
  return content(blocks, (text) => code(spaced(text)));
}

/**
 * Text and inline images. A link to an image is shown and never fetched.
 * @param {unknown} blocks @param {(text: string) => HTMLElement} asText
 * @returns {HTMLElement[]}
 */
function content(blocks, asText) {
  return [blocks ?? []].flat().flatMap((/** @type {any} */ block) => {
    const text = typeof block === "string" ? block : block?.type === "text" ? block.text : undefined;
    if (typeof text === "string") return text ? [asText(text)] : [];
    if (block?.type === "tool_call" || block?.type === "tool_use") return [];
    const url = block?.base64
      ? `data:${block.mime_type};base64,${block.base64}`
      : (block?.image_url?.url ?? block?.image_url);
    if (typeof url === "string" && url.startsWith("data:image/"))
      return [h("img", { src: url, alt: "An image in this message" })];
    return [folded(`A block of type ${block?.type ?? "unknown"}`, json(block))];
  });
}
