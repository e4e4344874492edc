// One thing that a batch waits for, and what a person can say to it.

import { get, path } from "./api.js";
import { badge, fill, h, json, labelled, pairs, time, visible } from "./dom.js";
import { actionForm, argumentsForm, field, valueForm } from "./form.js";

/**
 * @typedef {import("./api.js").Pending} Pending
 * @typedef {import("./api.js").JsonObject} JsonObject
 * @typedef {(reply: JsonObject) => Promise<void>} Send
 */

/** @type {Record<string, (pending: Pending, send: Send) => HTMLElement>} */
const BODIES = {
  approval,
  input: (pending, send) => answer(pending, send, h("p", "said", visible(pending.message ?? "")), "Answer"),
  client: (pending, send) =>
    answer(pending, send, h("p", "hint", "The caller runs this tool. A result given here takes its place."), "Result"),
  callback: (pending) => note(pending, "Waits for an outside job to post to its callback."),
  timer: (pending) => note(pending, "Sleeps, and goes on by itself."),
  subagent: (pending) =>
    note(
      pending,
      `Waits for the agent ${pending.agent}, on the thread `,
      h("a", { href: path`#/threads/${pending.thread ?? ""}` }, pending.thread),
    ),
};

/** @param {Pending} pending */
export function needsAPerson({ kind }) {
  return kind === "approval" || kind === "input";
}

/** @param {Pending} pending @param {string} outer The name of the model's call. @param {Send} send */
export function pendingEntry(pending, outer, send) {
  const { kind, name, expires_at } = pending;
  const body = Object.hasOwn(BODIES, kind) ? BODIES[kind](pending, send) : note(pending, "Waits.");
  return h(
    "div",
    { class: "stack", role: "group", "aria-label": name },
    h(
      "div",
      "row",
      h("h3", "name", name),
      kind !== "approval" && badge("", kind),
      outer !== name && h("span", "hint", `in ${outer}`),
      h("span", "hint push", kind === "timer" ? "Wakes " : "Expires ", time(expires_at)),
    ),
    body,
  );
}

/** @param {Pending} pending */
function shownArguments({ args }) {
  return Object.keys(args).length ? pairs(args) : h("p", "hint", "No arguments.");
}

/** @param {string} text @param {() => unknown} onclick */
function button(text, onclick) {
  return h("button", { type: "button", onclick }, text);
}

/** @param {Pending} pending @param {(string | Node)[]} words */
function note(pending, ...words) {
  return h("div", "stack", shownArguments(pending), h("p", "hint", words));
}

/** @param {Pending} pending @param {Send} send @param {HTMLElement} lead @param {string} label */
function answer(pending, send, lead, label) {
  const body = h("div");
  const form = valueForm(label, pending.schema ?? (pending.kind === "input" ? { type: "string" } : {}));
  // An answer cannot be taken back, so an empty one is not sent by a slip.
  form.element.querySelectorAll("[aria-required=true]").forEach((input) => input.setAttribute("required", ""));
  const reason = h("textarea", { rows: 2, required: true });
  const answering = actionForm(
    async () => send({ result: form.read() ?? null }),
    lead,
    form.element,
    h(
      "div",
      "row",
      h("button", "primary", `Send ${label.toLowerCase()}`),
      button("Decline", () => fill(body, declining)),
    ),
  );
  const declining = actionForm(
    () => send({ error: reason.value }),
    field("Reason", reason, "The tool gets this as an error."),
    h(
      "div",
      "row",
      h("button", "danger", "Send error"),
      button("Back", () => fill(body, answering)),
    ),
  );
  fill(body, answering);
  return h(
    "div",
    "stack",
    shownArguments(pending),
    body,
    pending.kind === "client" && pending.schema && labelled("Must fit", json(pending.schema)),
  );
}

/** @param {Pending} call @param {Send} decide */
function approval(call, decide) {
  const { args } = call;
  const body = h("div");

  function choices() {
    return actionForm(
      () => decide({ type: "approve" }),
      shownArguments(call),
      h(
        "div",
        "row",
        h("button", "primary", "Approve"),
        button("Edit", edit),
        button("Reject", () => explain("reject")),
        button("Respond", () => explain("respond")),
      ),
    );
  }

  /** @param {HTMLElement} submit @param {() => JsonObject} decision @param {HTMLElement[]} fields */
  function ask(submit, decision, ...fields) {
    const back = button("Back", () => {
      fill(body, choices());
      body.querySelector(/** @type {"button"} */ ("button[type]"))?.focus();
    });
    fill(
      body,
      actionForm(async () => decide(decision()), ...fields, h("div", "row", submit, back)),
    );
    body.querySelector(/** @type {"input"} */ (".field :is(input, textarea, select)"))?.focus();
  }

  async function edit() {
    // An approver's key may not be allowed to see the tool. Then the arguments are edited as JSON.
    const tool = await get(path`/v1/tools/${call.name}`).catch(() => ({ input_schema: {} }));
    const form = argumentsForm(tool.input_schema, args);
    ask(h("button", "primary", "Approve as edited"), () => ({ type: "edit", args: form.read() }), form.element);
  }

  /** @param {"reject" | "respond"} type */
  function explain(type) {
    const message = h("textarea", { rows: 2, required: type === "respond" });
    const decision = () => ({ type, message: message.value || undefined });
    if (type === "reject")
      ask(
        h("button", "danger", "Reject call"),
        decision,
        pairs(args),
        field("Reason", message, "Optional. The model reads it."),
      );
    else
      ask(
        h("button", "primary", "Send response"),
        decision,
        pairs(args),
        field("Response", message, "The call does not run. The model reads this as its result."),
      );
  }

  fill(body, choices());
  return h("div", "stack", call.summary && h("p", "said", visible(call.summary)), body);
}
