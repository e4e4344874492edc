// The batches that wait.

import { getAll, path, postBatch } from "./api.js";
import { badge, empty, fill, folded, h, problem, time } from "./dom.js";
import { field, readObject } from "./form.js";
import { pendingEntry } from "./pending.js";
import { outcome } from "./timeline.js";

/**
 * @typedef {import("./api.js").Batch} Batch
 * @typedef {import("./api.js").Pending} Pending
 * @typedef {import("./api.js").JsonObject} JsonObject
 */

/** @returns {Promise<Batch[]>} */
export function waitingBatches() {
  return getAll("/v1/batches", "batches", { status: "waiting" });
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
    for (const batch of waiting.toReversed()) {
      const card = cards.get(batch.id);
      if (card) card.dispatchEvent(new CustomEvent("news", { detail: batch }));
      else cards.set(batch.id, list.appendChild(approvalCard(batch)));
    }
    const ids = new Set(waiting.map(({ id }) => id));
    for (const [id, card] of cards) card.classList.toggle("stale", !ids.has(id));
    fill(
      status,
      !cards.size &&
        empty("Nothing is waiting", "Calls that wait, for a person or for anything else, appear here as they arrive."),
    );
  }
  const page = h(
    "div",
    "page narrow",
    h("h1", {}, "Approvals"),
    h("p", "lead", "These calls wait for a decision, an answer or something outside. The first word stands."),
    list,
    status,
  );
  return { element: h("div", { class: "detail", id: "content", tabindex: -1 }, page), show() {}, onWaiting };
}

/**
 * A waiting batch, which turns into its results once nothing in it waits.
 * @param {Batch} first @param {() => void} [onFinished]
 */
export function approvalCard(first, onFinished) {
  const card = h("article", { class: "card approval", tabindex: -1, "aria-label": `Batch ${first.id}` });
  const notice = h("div");
  const secrets = h("textarea", { rows: 2, placeholder: "{ }" });
  const secretsFold = folded(
    "Secret context",
    field(
      "Secret values",
      secrets,
      "Values of secret_context are never stored. If the call needs one, send it again here.",
    ),
  );

  /** @type {Map<string, HTMLElement>} By id, so that what is typed into one stays when another is settled. */
  const entries = new Map();
  let isEnded = false;
  let shownWaits = "";
  const waitsOf = (/** @type {Batch} */ { pending = [] }) => pending.map(({ id }) => id).join();

  /** @param {Pending} pending @param {JsonObject} reply */
  async function send({ id, kind }, reply) {
    const [route, context] = [kind === "approval" ? "decisions" : "answers", readObject(secrets, "Secret values")];
    const batch = await postBatch(path`/v1/batches/${first.id}/${route}`, { [route]: [{ id, ...reply }], context });
    // A late reply is no error: the answer tells of the one that came first.
    const unheeded = reply.type === "reject" ? "This call was not rejected." : "Yours changed nothing.";
    const [late] = batch.ignored ?? [];
    const reason = batch.status === "waiting" ? late?.reason : "Someone else decided first, or the wait had ended.";
    fill(notice, late && problem(`${reason} ${unheeded}`));
    show(batch);
    card.focus();
  }

  /** @param {Batch} batch @param {Pending} pending */
  function entry(batch, pending) {
    const element =
      entries.get(pending.id) ??
      pendingEntry(pending, batch.calls[pending.index].name, (reply) => send(pending, reply));
    entries.set(pending.id, element);
    return element;
  }

  /** @param {Batch} batch */
  function show(batch) {
    const isWaiting = batch.status === "waiting";
    isEnded = !isWaiting;
    shownWaits = waitsOf(batch);
    card.classList.toggle("open", isWaiting);
    const heading = h(
      "div",
      "row",
      badge(batch.status),
      isWaiting && batch.thread && h("a", { href: path`#/threads/${batch.thread.id}` }, batch.thread.id),
      h("span", "hint ended", "No longer waiting"),
      h("span", "hint push", "Asked at ", time(first.created_at)),
    );
    const calls = () =>
      batch.calls.flatMap((call, index) =>
        call.status === "pending"
          ? (batch.pending ?? []).filter((pending) => pending.index === index).map((pending) => entry(batch, pending))
          : h("div", "row settled", h("span", "name", call.name), badge(call.status, call.error?.code)),
      );
    fill(card, heading, notice, isWaiting ? [...calls(), secretsFold] : outcome(batch));
    if (!isWaiting && !notice.firstChild) onFinished?.();
  }

  // A wait may have been ended elsewhere, and its call may have come to a new one.
  card.addEventListener("news", (event) => {
    const batch = /** @type {CustomEvent<Batch>} */ (event).detail;
    if (!isEnded && waitsOf(batch) !== shownWaits) show(batch);
  });
  show(first);
  return card;
}
