// The screen of the batches that wait.

import { getAll, getForEveryone } from "./api.js";
import { approvalCard, holdClicks } from "./cards.js";
import { empty, fill, h, mark, problem, screen } from "./dom.js";

/** @typedef {import("./api.js").Batch} Batch */

/** How long an ended card stays, to be read. */
const LINGER_MS = { here: 30_000, elsewhere: 6000 };

/** @returns {Promise<Batch[]>} */
export function waitingBatches() {
  return getAll("/v1/batches", "batches", { status: "waiting" }, getForEveryone);
}

/** @returns {import("./main.js").Section} */
export function approvalsSection() {
  /** @type {Map<string, HTMLElement>} With those that have left, which a slow answer may still list. */
  const cards = new Map();
  const list = h("div", "stack");
  const status = h("div", {}, h("p", "loading", "Loading…"));
  /** @type {string | undefined} The batch that the address names, until it has been found. */
  let sought;

  function sayIfEmpty() {
    const explanation = "Calls that wait, for a person or for anything else, appear here as they arrive.";
    fill(status, !list.firstChild && empty("Nothing is waiting", explanation));
  }

  /** @param {HTMLElement} card */
  function remove(card) {
    if (!card.isConnected) return;
    if (card.contains(document.activeElement)) element.focus({ preventScroll: true });
    holdClicks(list);
    card.remove();
    sayIfEmpty();
  }

  /** @param {Batch} batch */
  function add(batch) {
    const card = approvalCard(batch, {
      onDismiss: () => remove(card),
      onFinished: (where) => setTimeout(() => remove(card), LINGER_MS[where]),
    });
    cards.set(batch.id, list.appendChild(card));
  }

  /** New cards go at the end, so that nothing slides under a click. @param {Batch[] | Error} waiting */
  function onWaiting(waiting) {
    if (waiting instanceof Error) return fill(status, problem(waiting));
    for (const batch of waiting.toReversed()) if (!cards.has(batch.id)) add(batch);
    sayIfEmpty();
    const card = sought && cards.get(sought);
    if (card) {
      mark(card);
      card.focus({ preventScroll: true });
    }
    sought = undefined;
  }

  const element = screen(
    "narrow",
    h("h1", {}, "Approvals"),
    h("p", "lead", "These calls wait for a decision, an answer or something outside. The first word stands."),
    list,
    status,
  );
  return { element, show: (_, { batch }) => (sought = batch), onWaiting };
}
