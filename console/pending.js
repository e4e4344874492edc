// One thing that a batch waits for, and what a person can say to it.

import { get, path, threadAddress } from "./api.js";
import { badge, button, fill, h, json, labelled, pairs, time, visible } from "./dom.js";
import { actionForm, argumentsForm, field, valueForm } from "./form.js";

/**
 * @typedef {import("./api.js").Pending} Pending
 * @typedef {import("./api.js").JsonObject} JsonObject
 * @typedef {(reply: JsonObject) => Promise<void>} Send
 */

/** @type {Record<string, (pending: Pending, send: Send, user?: string) => HTMLElement>} */
const BODIES = {
  approval,
  input: (pending, send) => answer(pending, send, h("p", "said", visible(pending.message ?? "")), "Answer"),
  client: (pending, send) =>
    answer(pending, send, h("p", "hint", "The caller runs this tool. A result given here takes its place."), "Result"),
  callback: (pending) => note(pending, "Waits for an outside job to post to its callback."),
  timer: (pending) => note(pending, "Sleeps, and goes on by itself."),
  authorization: (pending, _send, user) => authorization(pending, user),
  subagent: (pending, _send, user) =>
    note(
      pending,
      `Waits for the agent ${pending.agent}, on the thread `,
      h("a", { href: threadAddress({ id: pending.thread ?? "", user }) }, pending.thread),
    ),
};

/** @param {Pending} pending */
export function needsAPerson({ kind }) {
  return kind === "approval" || kind === "input";
}

/** Whether a decision or an answer can end it. @param {Pending} pending */
export function takesAReply(pending) {
  return needsAPerson(pending) || pending.kind === "client";
}

/** @param {Pending} pending @param {import("./api.js").Batch} batch @param {Send} send */
export function pendingEntry(pending, { calls, user }, send) {
  const outer = calls[pending.index].name;
  const { kind, name, expires_at } = pending;
  const body = Object.hasOwn(BODIES, kind) ? BODIES[kind](pending, send, user) : note(pending, "Waits.");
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

/**
 * The link is text to copy, and not one to follow: whoever consents gives their own account to the call's user.
 * @param {Pending} pending @param {string} [user]
 */
function authorization(pending, user) {
  const whom = user ? visible(user) : "the user whom this call is for";
  const link = h("input", { readonly: true, value: pending.url });
  const status = h("span", { class: "hint", role: "status" });
  async function copy() {
    link.select();
    try {
      await navigator.clipboard.writeText(link.value);
      fill(status, "Copied.");
    } catch {
      fill(status, "The link is selected. Copy it with your keyboard.");
    }
  }
  return h(
    "div",
    "stack",
    h("p", "said", `Waits for ${whom} to log in to `, h("span", "name", pending.source), "."),
    shownArguments(pending),
    field("Login link", link, `Send it to ${whom}. It is theirs to open, and is good once.`),
    h("div", "row", button("Copy link", copy), status),
  );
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
  /** @type {ReturnType<typeof argumentsForm> | undefined} Kept, so that Back loses no edit. */
  let editor;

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
    const readTool = () => get(path`/v1/tools/${call.name}`).catch(() => ({ input_schema: {} }));
    const form = (editor ??= argumentsForm((await readTool()).input_schema, args));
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
