// A waiting batch as a card, which follows what becomes of it, here or elsewhere.

import { get, path, postBatch, Problem, threadAddress } from "./api.js";
import { button, fill, folded, forUser, h, problem, refill, time } from "./dom.js";
import { field, readObject } from "./form.js";
import { pendingEntry, takesAReply } from "./pending.js";
import { batchBadges, callBadge, decidedBy, decisions, hasFinished, outcome, wasNotRun } from "./timeline.js";

/**
 * @typedef {import("./api.js").Batch} Batch
 * @typedef {import("./api.js").Decision} Decision
 * @typedef {import("./api.js").Pending} Pending
 * @typedef {import("./api.js").JsonObject} JsonObject
 */

const HOLD_MS = 700;

/** Tells each unfinished card on the page what waits now. @param {Batch[]} waiting */
export function updateCards(waiting) {
  const byId = new Map(waiting.map((batch) => [batch.id, batch]));
  for (const card of document.querySelectorAll(/** @type {"article"} */ (".approval.open")))
    card.dispatchEvent(new CustomEvent("news", { detail: byId.get(card.dataset.batch ?? "") }));
}

/** Takes no clicks for a moment after things have moved, since another call's Approve may now be under the pointer. @param {Element} area */
export function holdClicks(area) {
  area.classList.add("shifting");
  setTimeout(() => area.classList.remove("shifting"), HOLD_MS);
}

/** @param {Decision} decision */
function alreadyDecided(decision) {
  return `This call was already decided. ${decidedBy(decision)} at ${time(decision.at).textContent}.`;
}

/** @param {Pending} pending @param {Batch} batch @returns {Decision | undefined} */
function decisionOn({ id, kind, name, index }, { calls }) {
  const call = calls[index];
  const nested = call?.nested_decisions?.find((made) => made.id === id);
  return nested ?? (kind === "approval" && name === call?.name ? call.decision : undefined);
}

/** Asks for the values of `secret_context`, which the server did not store. It is in no form, so Enter here decides nothing. */
function secretsForm() {
  /** @type {Map<string, HTMLInputElement>} */
  const inputs = new Map();
  const fields = h("div", "stack");
  const without = h("input", { type: "checkbox" });
  const asking = h(
    "div",
    { class: "stack secrets", hidden: true },
    h(
      "p",
      {},
      "This batch came with secrets, which were not stored. A call that needs one is denied unless you give it again.",
    ),
    fields,
    h("label", "switch", without, "Go on without those left empty"),
  );
  const others = h("textarea", { rows: 2, placeholder: "{ }" });
  const help = "Values of secret_context as JSON, for one that is not text or is not asked for.";
  return {
    element: h("div", "stack", asking, folded("Secret context", field("Secret values", others, help))),
    /** @param {string[]} names */
    askFor(names) {
      for (const name of names) {
        if (inputs.has(name)) continue;
        const input = h("input", { type: "password", autocomplete: "off" });
        inputs.set(name, input);
        fields.append(field(name, input, undefined, "secret"));
        asking.hidden = false;
      }
    },
    /** @param {boolean} areNeeded */
    read(areNeeded) {
      const typed = [...inputs].flatMap(([name, { value }]) => (value ? [[name, value]] : []));
      const values = { ...Object.fromEntries(typed), ...readObject(others, "Secret values") };
      const missing = [...inputs.keys()].find((name) => !Object.hasOwn(values, name));
      if (missing === undefined || !areNeeded || without.checked) return values;
      inputs.get(missing)?.focus();
      throw new Error(`Give the secret ${missing}, or choose to go on without it.`);
    },
  };
}

/**
 * A waiting batch, which turns into its results once nothing in it waits.
 * @param {Batch} first
 * @param {{onFinished?: (where: "here" | "elsewhere") => void, onDismiss?: () => void}} listeners
 *   `onFinished` is not called while the card has a warning that its reader must see.
 */
export function approvalCard(first, { onFinished, onDismiss } = {}) {
  const { id: batchId, user } = first;
  const card = h("article", {
    class: "card approval",
    tabindex: -1,
    "aria-label": `Batch ${batchId}`,
    "data-batch": batchId,
  });
  const notice = h("div");
  const secrets = secretsForm();
  /** @type {Map<string, HTMLElement>} By id, so that what is typed into one stays when another is settled. */
  const entries = new Map();
  /** @type {Set<string>} The waits whose reply the reader has begun. */
  const begun = new Set();
  let shown = first;
  let repliesUnderWay = 0;
  const waitsOf = (/** @type {Batch} */ { pending = [] }) => pending.map(({ id }) => id);

  /** @param {Pending} pending @param {JsonObject} reply */
  async function send({ id, kind }, reply) {
    // Approved calls run on the last reply, so that one must bring their secrets even if it is a rejection.
    const letsOthersRun =
      shown.pending?.length === 1 && shown.calls.some((call) => call.status === "waiting" && !wasNotRun(call));
    const context = secrets.read(
      letsOthersRun || reply.type === "approve" || reply.type === "edit" || "result" in reply,
    );
    const route = kind === "approval" ? "decisions" : "answers";
    const body = { [route]: [{ id, ...reply }], context, check_edits: reply.type === "edit" || undefined };
    repliesUnderWay++;
    const batch = await postBatch(path`/v1/batches/${batchId}/${route}`, body, user).finally(() => repliesUnderWay--);
    // A late reply is no error: the answer tells of the one that came first.
    const [late] = batch.ignored ?? [];
    const unheeded =
      reply.type === "reject" && late?.decision?.type !== "reject"
        ? "This call was not rejected."
        : "Yours changed nothing.";
    fill(notice, late && problem(`${late.decision ? alreadyDecided(late.decision) : late.reason} ${unheeded}`));
    const isReaderElsewhere = [...entries].some(
      ([other, element]) => other !== id && element.contains(document.activeElement),
    );
    if (!isOutdated(batch)) show(batch, "here");
    if (!isReaderElsewhere) card.focus();
  }

  /** Answers can overtake one another, but a wait that has ended never comes back. @param {Batch} batch */
  function isOutdated(batch) {
    return hasFinished(shown) || waitsOf(batch).some((id) => entries.has(id) && !waitsOf(shown).includes(id));
  }

  /** @param {Pending} pending */
  function entry(pending) {
    const known = entries.get(pending.id);
    if (known) return known;
    const element = pendingEntry(pending, shown, (reply) => send(pending, reply));
    if (takesAReply(pending))
      for (const type of ["click", "input"]) element.addEventListener(type, () => begun.add(pending.id));
    entries.set(pending.id, element);
    return element;
  }

  /** @param {Batch} batch @param {"here" | "elsewhere"} where */
  function show(batch, where) {
    shown = { ...batch, user };
    const { thread, pending = [] } = shown;
    const isOpen = !hasFinished(shown);
    card.classList.toggle("open", isOpen);
    const heading = h(
      "div",
      "row",
      batchBadges(shown),
      isOpen && thread && h("a", { href: threadAddress({ id: thread.id, user }) }, thread.id),
      forUser(user),
      !isOpen && where === "elsewhere" && h("span", "hint", "No longer waiting"),
      h("span", "hint push", "Asked at ", time(first.created_at)),
      !isOpen && onDismiss && button("Dismiss", onDismiss, "small"),
    );
    const calls = () =>
      shown.calls.flatMap((call, index) =>
        call.status === "pending"
          ? pending.filter((wait) => wait.index === index).map(entry)
          : h("div", "stack settled", h("div", "row", h("span", "name", call.name), callBadge(call)), decisions(call)),
      );
    secrets.askFor(pending.flatMap((wait) => wait.secret_context ?? []));
    const body = isOpen ? [...calls(), ...(pending.some(takesAReply) ? [secrets.element] : [])] : [outcome(shown)];
    refill(card, [heading, notice, ...body]);
    if (!isOpen && !notice.firstChild) onFinished?.(where);
  }

  /** @param {Batch | undefined} listed Missing once the batch is not among those that wait. */
  async function follow(listed) {
    if (repliesUnderWay) return;
    const batch = listed ?? (await get(path`/v1/batches/${batchId}`, {}, user).catch(orErased));
    if (!batch || repliesUnderWay || isOutdated(batch)) return;
    const gist = (/** @type {Batch} */ one) =>
      JSON.stringify([one.status, one.pending?.map(({ id, url }) => [id, url])]);
    if (gist(batch) === gist(shown)) return;
    // A login that went wrong gets a new link.
    for (const { id, url } of shown.pending ?? []) if (url) entries.delete(id);
    const lost = shown.pending?.find(({ id }) => begun.has(id) && !waitsOf(batch).includes(id));
    if (lost) {
      const decision = decisionOn(lost, batch);
      const reason = decision ? alreadyDecided(decision) : "This call was answered before you, or its wait ended.";
      fill(notice, problem(`${reason} Yours was not sent.`));
    }
    holdClicks(card.parentElement ?? card);
    show(batch, "elsewhere");
  }

  /** A batch goes when its thread or its user is erased. Any other failure is tried again. @param {unknown} error */
  function orErased(error) {
    const isErased = error instanceof Problem && error.status === 404;
    return isErased ? { ...shown, status: "erased", calls: [], pending: [], thread: undefined } : undefined;
  }

  card.addEventListener("news", (event) =>
    follow(/** @type {CustomEvent<Batch | null>} */ (event).detail ?? undefined),
  );
  show(first, "here");
  return card;
}
