// Calls that wait for a person, and the four things that a person can say.

import { get, getAll, path, postBatch } from "./api.js";
import { badge, empty, fill, folded, h, pairs, problem, time } from "./dom.js";
import { actionForm, argumentsForm, field, readObject } from "./form.js";
import { outcome } from "./timeline.js";

/**
 * @typedef {import("./api.js").Batch} Batch
 * @typedef {import("./api.js").Call} Call
 * @typedef {import("./api.js").JsonObject} JsonObject
 */

/** @returns {Promise<Batch[]>} */
export function waitingBatches() {
  return getAll("/v1/batches", "batches", { status: "waiting" });
}

/** @param {Call} call */
export function isPending(call) {
  return call.status === "pending";
}

/** @returns {import("./main.js").Section} */
export function approvalsSection() {
  /** @type {Map<string, HTMLElement>} */
  const cards = new Map();
  const list = h("div", "stack");
  const status = h("div", {}, h("p", "loading", "Loading…"));

  /**
   * Cards are added at the end and never moved or removed, so that nothing slides under a click.
   * @param {Batch[] | Error} waiting
   */
  function onWaiting(waiting) {
    if (waiting instanceof Error) return fill(status, problem(waiting));
    for (const batch of waiting.toReversed().filter(({ id }) => !cards.has(id))) {
      cards.set(batch.id, list.appendChild(approvalCard(batch)));
    }
    const ids = new Set(waiting.map(({ id }) => id));
    for (const [id, card] of cards) card.classList.toggle("stale", !ids.has(id));
    fill(status, !cards.size && empty("Nothing is waiting", "Calls to tools with the approval option appear here as they arrive."));
  }
  const page = h("div", "page narrow", h("h1", {}, "Approvals"),
    h("p", "lead", "These calls do not run until someone decides. The first decision stands."), list, status);
  return { element: h("div", { class: "detail", id: "content", tabindex: -1 }, page), show() {}, onWaiting };
}

/**
 * A waiting batch, which turns into its results once every call is decided.
 * @param {Batch} first @param {() => void} [onFinished]
 */
export function approvalCard(first, onFinished) {
  const card = h("article", { class: "card approval", tabindex: -1, "aria-label": `Batch ${first.id}` });
  const notice = h("div");
  const secrets = h("textarea", { rows: 2, placeholder: "{ }" });
  const secretsFold = folded("Secret context", field("Secret values", secrets, "Values of secret_context are never stored. If the call needs one, send it again here."));

  /** @param {number} index @param {JsonObject} decision */
  async function decide(index, decision) {
    const body = { decisions: [{ index, ...decision }], context: readObject(secrets, "Secret values") };
    const batch = await postBatch(path`/v1/batches/${first.id}/decisions`, body);
    // A late decision is no error: the answer tells of the one that came first.
    const wasOverruled = decision.type === "reject" && batch.calls[index].status === "success";
    fill(notice, wasOverruled && problem("Someone else decided first, so this call was not rejected."));
    show(batch);
    card.focus();
  }

  /** @param {Batch} batch */
  function show(batch) {
    const isWaiting = batch.status === "waiting";
    card.classList.toggle("open", isWaiting);
    const heading = h("div", "row",
      badge(batch.status),
      isWaiting && batch.thread && h("a", { href: path`#/threads/${batch.thread.id}` }, batch.thread.id),
      h("span", "hint ended", "No longer waiting"),
      h("span", "hint push", "Asked at ", time(first.created_at)));
    const calls = () => batch.calls.map((call, index) => isPending(call)
      ? pendingCall(call, (decision) => decide(index, decision))
      : h("div", "row", h("span", "name", call.name), badge(call.status, call.error?.code)));
    fill(card, heading, notice, isWaiting ? [...calls(), secretsFold] : outcome(batch));
    if (!isWaiting && !notice.firstChild) onFinished?.();
  }

  show(first);
  return card;
}

/** @param {Call} call @param {(decision: JsonObject) => Promise<void>} decide */
function pendingCall(call, decide) {
  const args = call.args ?? {};
  const body = h("div");
  const button = (/** @type {string} */ text, /** @type {() => unknown} */ onclick) => h("button", { type: "button", onclick }, text);

  function choices() {
    const shown = Object.keys(args).length ? pairs(args) : h("p", "hint", "No arguments.");
    return actionForm(() => decide({ type: "approve" }), shown, h("div", "row",
      h("button", "primary", "Approve"),
      button("Edit", edit),
      button("Reject", () => explain("reject")),
      button("Respond", () => explain("respond"))));
  }

  /** @param {HTMLElement} submit @param {() => JsonObject} decision @param {HTMLElement[]} fields */
  function ask(submit, decision, ...fields) {
    const back = button("Back", () => {
      fill(body, choices());
      body.querySelector(/** @type {"button"} */ ("button[type]"))?.focus();
    });
    fill(body, actionForm(async () => decide(decision()), ...fields, h("div", "row", submit, back)));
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
    if (type === "reject") ask(h("button", "danger", "Reject call"), decision, pairs(args), field("Reason", message, "Optional. The model reads it."));
    else ask(h("button", "primary", "Send response"), decision, pairs(args), field("Response", message, "The call does not run. The model reads this as its result."));
  }

  fill(body, choices());
  return h("div", { class: "stack", role: "group", "aria-label": call.name },
    h("div", "row", h("h3", "name", call.name), call.expires_at && h("span", "hint push", "Expires ", time(call.expires_at))),
    body);
}
