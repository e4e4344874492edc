// A thread's messages, as they were received.

import { get, threadUrl } from "./api.js";
import { readBlocks, readMessage } from "./blocks.js";
import { badge, button, code, empty, fill, folded, h, json, laidOut, pager, pairs, pretty, visible } from "./dom.js";

/**
 * @typedef {import("./blocks.js").Part} Part
 * @typedef {object} SaidCall A call in the transcript.
 * @property {string} id
 * @property {string} name
 * @property {HTMLDetailsElement} element
 * @property {HTMLElement} note For what the ledger knows of it.
 * @property {HTMLElement} [resultLabel] The words above its result, once that has been read.
 */

/**
 * @param {import("./api.js").ThreadRef} thread
 * @param {{onPage: () => void, onFind: (call: SaidCall) => void}} listeners
 */
export function transcript(thread, { onPage, onFind }) {
  /** @type {SaidCall[]} */
  const calls = [];
  /** @type {SaidCall[]} */
  let unanswered = [];

  /** One line, which opens to show the arguments in full. @param {import("./blocks.js").CallPart} part */
  function call({ id, name, args }) {
    const hasNames = typeof args === "object" && Object.keys(args ?? {}).length > 0;
    const note = h("span", { class: "badge plain", hidden: true });
    const element = h(
      "details",
      { class: "call", id: `said-${calls.length}` },
      h("summary", {}, h("span", "name", name), h("span", "hint", pretty(args, Infinity).slice(0, 300)), note),
      hasNames ? pairs(/** @type {Record<string, unknown>} */ (args)) : json(args),
      h(
        "div",
        "row",
        button("Show in timeline", () => onFind(said), "small"),
      ),
    );
    /** @type {SaidCall} */
    const said = { id, name, element, note };
    calls.push(said);
    unanswered.push(said);
    return element;
  }

  /** @param {import("./blocks.js").ResultPart} part @param {Record<string, unknown>} artifacts */
  function reply({ id, name, content, failed, artifact }, artifacts) {
    const said = unanswered.find((one) => one.id === id) ?? unanswered.find((one) => !one.id);
    unanswered = unanswered.filter((one) => one !== said);
    const label = h("span", "hint", "Result of");
    if (said) said.resultLabel = label;
    const made = artifact ?? (Object.hasOwn(artifacts, id) ? artifacts[id] : undefined);
    return h(
      "article",
      `message result${failed ? " failed" : ""}`,
      h("div", "row", label, h("span", "name", name ?? said?.name ?? id), failed && badge("error")),
      result(content),
      made != null && folded("Artifact", json(made)),
    );
  }

  /** @param {string} [cursor] */
  async function load(cursor) {
    const page = await get(threadUrl(thread.id, "/messages"), { limit: 200, cursor }, thread.user);
    /** @type {HTMLElement[]} */
    const items = [];
    /** @type {{id: string, role: string, element: HTMLElement} | undefined} Some formats spread a turn over many entries. */
    let turn;
    for (const [at, stored] of page.messages.entries()) {
      const { id, agent, artifacts = {} } = page.details[at];
      const { role, parts } = readMessage(stored);
      for (const part of parts) {
        if (part.kind === "result") {
          items.push(reply(part, artifacts));
          turn = undefined;
          continue;
        }
        if (!turn || turn.id !== id || turn.role !== role) {
          const speaker = h(
            "h4",
            {},
            role.charAt(0).toUpperCase() + role.slice(1),
            agent && role === "assistant" && ` · ${agent}`,
          );
          turn = { id, role, element: h("article", role === "user" ? "message user" : "message", speaker) };
          items.push(turn.element);
        }
        turn.element.append(part.kind === "call" ? call(part) : shown(part, (text) => h("p", "said", text)));
      }
    }
    return { items, next: page.next_cursor };
  }
  const none = empty("No messages", "Nothing has been said on this thread.");
  return { ...pager(load, { more: "Later messages", none, onPage }), calls };
}

/** Says what a message alone does not: that a person had a hand in this call. @param {SaidCall} call @param {string} words @param {boolean} hasRun */
export function annotate({ note, resultLabel }, words, hasRun) {
  fill(note, words);
  note.hidden = false;
  if (resultLabel && !hasRun) fill(resultLabel, `${words}, in place of running`);
}

/** What a tool answered. @param {unknown} content */
export function result(content) {
  return readBlocks(content).map((part) => shown(part, (text) => code(laidOut(text))));
}

/** A link is shown as text, and never fetched. @param {Part} part @param {(text: string) => HTMLElement} asText */
function shown(part, asText) {
  switch (part.kind) {
    case "text":
      return asText(part.text);
    case "thinking":
      return part.text
        ? folded("Thinking", h("p", "said hint aside", part.text))
        : h("p", "hint", "Thinking, which the provider does not show");
    case "refusal":
      return h("div", "labelled aside refusal", h("h4", {}, "Refusal"), h("p", "said", part.text));
    case "image":
      return h("img", { src: part.url, alt: "An image in this message" });
    case "attachment":
      return h(
        "div",
        "labelled aside",
        h("div", "row", badge("", part.noun), h("span", "hint", visible(part.facts.join(" · ")))),
        part.text && folded("Its text", code(part.text)),
      );
    case "other":
      return folded(`A block of type ${part.type}`, json(part.block));
    default:
      return folded(`A ${part.kind} within this result`, json(part));
  }
}
