// The history of calls, with its filters in the address.

import { get, getForEveryone, threadAddress, withQuery } from "./api.js";
import { duration, empty, fill, forUser, h, paged, pretty, screen, time, visible } from "./dom.js";
import { field } from "./form.js";
import { callBadge, callDetails, decidedBy, wasNotRun } from "./timeline.js";

/** @typedef {import("./api.js").RecordedCall} RecordedCall */

const STATUSES = ["success", "error", "running", "pending", "waiting"];
const CODES = [
  "unknown_tool",
  "malformed_arguments",
  "invalid_arguments",
  "denied",
  "rejected",
  "call_limit",
  "rate_limited",
  "unavailable",
  "timeout",
  "tool_error",
  "invalid_output",
  "too_large",
  "state_conflict",
  "cancelled",
  "outcome_unknown",
];

/** A call's place in its thread, if it has one. @param {RecordedCall} call */
function placeOf({ thread, user, batch_id, index }) {
  return thread === undefined ? undefined : threadAddress({ id: thread, user }, { batch: batch_id, call: index });
}

/** @param {RecordedCall} call @param {string | undefined} href */
function heading(call, href) {
  const { name, thread, user, created_at } = call;
  const label = thread === undefined ? name : `${name} in ${thread}`;
  return h(
    "div",
    "row",
    href ? h("a", { class: "name", href, "aria-label": label }, name) : h("span", "name", name),
    callBadge(call),
    thread !== undefined && h("span", "hint", `in ${visible(thread)}`),
    forUser(user),
    h(
      "span",
      "hint push",
      call.duration_ms !== undefined && !wasNotRun(call) && `${duration(call.duration_ms)} · `,
      time(created_at),
    ),
  );
}

/** Two lines, all of which lead to the call: in its thread, or else on this screen. @param {RecordedCall} call */
export function failureRow(call) {
  const here = withQuery("#/calls", {
    tool: call.name,
    code: call.error?.code,
    open: `${call.batch_id}-${call.index}`,
  });
  return h("article", "record linked", heading(call, placeOf(call) ?? here), h("p", "hint line", call.error?.message));
}

/** @param {RecordedCall} call @param {string} [opened] */
function callRow(call, opened) {
  const key = `${call.batch_id}-${call.index}`;
  const gist = [call.decision && decidedBy(call.decision), call.error?.message ?? pretty(call.args, Infinity)];
  const origin = [call.caller && `Called by ${visible(call.caller)}`, `Batch ${call.batch_id}`];
  return h(
    "article",
    "record",
    heading(call, placeOf(call)),
    h(
      "details",
      { id: `call-${key}`, open: key === opened },
      h("summary", {}, h("span", "hint line", gist.filter(Boolean).join(" · ").slice(0, 300) || "Details")),
      h("div", "stack", callDetails(call), h("p", "hint", origin.filter(Boolean).join(" · "))),
    ),
  );
}

/** @returns {import("./main.js").Section} */
export function callsSection() {
  const text = (placeholder = "Any") => h("input", { placeholder, autocomplete: "off" });
  const choice = (/** @type {string[]} */ words) =>
    h(
      "select",
      { onchange: () => form.requestSubmit() },
      h("option", { value: "" }, "Any"),
      words.map((word) => h("option", {}, word)),
    );
  const filters = [
    { name: "tool", label: "Tool", input: text() },
    { name: "status", label: "Status", input: choice(STATUSES) },
    { name: "code", label: "Error code", input: choice(CODES) },
    { name: "thread", label: "Thread", input: text() },
    { name: "user", label: "For user", input: text() },
    { name: "since", label: "Since", input: text() },
    { name: "until", label: "Until", input: text("Now") },
  ];
  const results = h("section", { class: "calls", "aria-label": "Calls found" });
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { class: "card", role: "search", onsubmit },
    h(
      "div",
      "filters",
      filters.map(({ label, input }) => field(label, input)),
    ),
    h(
      "div",
      "row",
      h("button", "primary", "Search"),
      h("a", { class: "button quiet", href: "#/calls" }, "Clear"),
      h(
        "span",
        "hint",
        "A time is a period before now, such as 24h, or a date or time in UTC, such as 2026-03-01 10:00.",
      ),
    ),
  );

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    const query = Object.fromEntries(filters.map(({ name, input }) => [name, input.value.trim()]));
    const wanted = withQuery("#/calls", query);
    if (wanted === location.hash) show([], query);
    else location.hash = wanted;
  }

  /** @param {string[]} _route @param {Record<string, string>} query */
  function show(_route, query) {
    for (const { name, input } of filters) input.value = query[name] ?? "";
    const { user, ...asked } = Object.fromEntries(filters.map(({ name }) => [name, query[name]]));
    /** @param {string} [cursor] */
    async function load(cursor) {
      const paging = { ...asked, limit: 50, cursor };
      /** @type {{calls: RecordedCall[], next_cursor?: string}} */
      const page = await (user ? get("/v1/calls", paging, user) : getForEveryone("/v1/calls", paging));
      return { items: page.calls.map((call) => callRow(call, query.open)), next: page.next_cursor };
    }
    
    fill(results, paged(load, { more: "Earlier calls", none: empty("No calls", "The ledger has none that match.") }));
  }
  return { element: screen("wide", h("h1", {}, "Calls"), form, results), show };
}
