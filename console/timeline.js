// What batches did: when each call ran, what it gave, and how the state changed.

import { get, threadAddress, threadUrl } from "./api.js";
import { readMessage } from "./blocks.js";
import {
  badge,
  button,
  code,
  counted,
  duration,
  empty,
  folded,
  h,
  json,
  labelled,
  paged,
  pager,
  pairs,
  time,
  tone,
  visible,
} from "./dom.js";
import { fileView } from "./files.js";
import { result } from "./transcript.js";

/**
 * @typedef {import("./api.js").Batch} Batch
 * @typedef {import("./api.js").Call} Call
 * @typedef {import("./api.js").Decision} Decision
 * @typedef {import("./api.js").JsonObject} JsonObject
 * @typedef {import("./api.js").RecordedCall} RecordedCall
 * @typedef {import("./api.js").ThreadRef} ThreadRef
 * @typedef {{batch: Batch, index: number, call: Call, element: HTMLDetailsElement}} Lane
 */

const CAUSES = new Map([
  ["batch", "Batch"],
  ["state", "Update"],
  ["messages", "Post"],
  ["job", "Job"],
  ["task", "Task"],
]);

const DECIDED = { approve: "Approved", edit: "Edited and approved", reject: "Rejected", respond: "Answered" };

/** @param {Decision} decision */
export function decidedBy({ type, by }) {
  return `${DECIDED[type]} by ${visible(by)}`;
}

/** Whether a person's word took the place of running it. @param {Call} call */
export function wasNotRun({ decision }) {
  return decision?.type === "respond" || decision?.type === "reject";
}

/** @param {Call} call */
export function callBadge(call) {
  if (call.decision?.type === "respond") return badge("", "answered, not run");
  return badge(call.status, call.error?.code);
}

/** A batch is `completed` even if its calls failed, which is not what a reader takes the word for. @param {Batch} batch */
export function batchBadges({ status, calls }) {
  const failures = calls.filter((call) => call.error).length;
  if (!failures) return [badge(status)];
  const failed = badge("error", `${failures} of ${calls.length} failed`);
  return status === "completed" ? [failed] : [badge(status), failed];
}

/**
 * A thread's latest batches, oldest first like its transcript.
 * @param {ThreadRef} thread @param {{onPage?: () => void, onFind?: (lane: Lane) => void}} listeners
 */
export function timeline(thread, { onPage, onFind }) {
  /** @type {Lane[]} Oldest first. */
  const lanes = [];
  const records = recordsOf(thread);

  /** @param {Batch} batch */
  async function card(batch) {
    const recorded = await records(batch.id);
    const span = Math.max(0, ...batch.calls.map((call) => (call.started_ms ?? 0) + (call.duration_ms ?? 0)));
    const own = batch.calls.map((call, index) => {
      const find = onFind && button("Show in transcript", () => onFind(own[index]), "small");
      const element = lane({ ...call, ...recorded[index] }, span, hasFinished(batch) ? find : undefined);
      element.id = `call-${batch.id}-${index}`;
      return /** @type {Lane} */ ({ batch, index, call, element });
    });
    lanes.unshift(...own);
    return batchCard({ ...batch, user: thread.user }, span, own);
  }

  /** @param {string} [cursor] */
  async function load(cursor) {
    const page = await get("/v1/batches", { thread: thread.id, limit: 25, cursor }, thread.user);
    const items = [];
    for (const batch of page.batches) items.push(await card(batch));
    return { items, next: page.next_cursor };
  }
  const none = empty("No batches", "No calls have run here, or their entries in the ledger have expired.");
  const pages = pager(load, { more: "Earlier batches", none, upwards: true, onPage });

  /** Loads as far back as a call. @param {string} batchId @param {number} index */
  async function reach(batchId, index) {
    // Ids sort by time.
    await pages.growUntil(() => lanes[0]?.batch.id <= batchId);
    const found = lanes.find((one) => one.batch.id === batchId && one.index === index);
    return found ?? lanes.find((one) => one.call.job === batchId);
  }
  return { ...pages, lanes, reach };
}

/** @param {Batch} batch */
export function hasFinished({ status }) {
  return status !== "waiting" && status !== "running";
}

/** Gives a batch's calls from the history, which alone has their arguments. Ask for the newest first. @param {ThreadRef} thread */
function recordsOf(thread) {
  /** @type {Map<string, RecordedCall[]>} */
  const byBatch = new Map();
  /** @type {{calls: RecordedCall[], next_cursor?: string} | undefined} */
  let page;
  return async (/** @type {string} */ batchId) => {
    while (!page || (page.next_cursor && (page.calls.at(-1)?.batch_id ?? batchId) >= batchId)) {
      page = await get("/v1/calls", { thread: thread.id, limit: 200, cursor: page?.next_cursor }, thread.user);
      for (const call of page?.calls ?? []) {
        const calls = byBatch.get(call.batch_id) ?? [];
        calls[call.index] = call;
        byBatch.set(call.batch_id, calls);
      }
    }
    return byBatch.get(batchId) ?? [];
  };
}

/** @param {Batch} batch @param {number} span @param {Lane[]} lanes */
function batchCard(batch, span, lanes) {
  return h(
    "article",
    `card batch${batch.calls.some((call) => call.error) ? " failed" : ""}`,
    h(
      "div",
      "row",
      batchBadges(batch),
      h(
        "span",
        { class: "hint", title: batch.id },
        counted(batch.calls.length, "call"),
        span > 0 && ` in ${duration(span)}`,
      ),
      h("span", "hint push", time(batch.created_at)),
    ),
    h(
      "div",
      {},
      lanes.map(({ element }) => element),
    ),
    effects(batch),
  );
}

/**
 * A call as a bar on its batch's time axis. One that failed or was decided is open.
 * @param {Call & Partial<RecordedCall>} call @param {number} span @param {HTMLElement} [action]
 */
function lane(call, span, action) {
  const hasRun = (call.status === "success" || call.status === "error") && !wasNotRun(call);
  const bar = h("span", `bar ${tone(call.status)}`);
  if (hasRun && span > 0) {
    bar.style.left = `min(${(100 * (call.started_ms ?? 0)) / span}%, 100% - 4px)`;
    bar.style.width = `${(100 * (call.duration_ms ?? 0)) / span}%`;
  }
  const ending = hasRun
    ? [call.error && "failed, ", duration(call.duration_ms ?? 0)]
    : wasNotRun(call)
      ? "not run"
      : call.status;
  const summary = h(
    "summary",
    {},
    h("span", { class: "name", title: call.name }, call.name),
    h("span", "track", hasRun && bar),
    h("span", "hint", ending),
  );
  const start = hasRun && `, started ${duration(call.started_ms ?? 0)} into the batch`;
  return h(
    "details",
    {
      class: `lane${call.error ? " failed" : ""}`,
      open: Boolean(call.error || call.decision || call.nested_decisions),
    },
    summary,
    h(
      "div",
      "stack",
      callDetails(call),
      h("div", "row", h("span", "hint", "Call ", call.tool_call_id || "with no id", start), action),
    ),
  );
}

/** All that is known of a call. @param {Call & Partial<RecordedCall>} call */
export function callDetails(call) {
  const { args, error, content, decision } = call;
  const title = decision?.type === "edit" ? "The model’s arguments" : "Arguments";
  return [
    error && h("div", "labelled failure", h("h4", {}, error.code), code(error.message)),
    args && labelled(call.args_cut ? `${title} (only their start was kept)` : title, json(args)),
    ...decisions(call),
    content &&
      !error &&
      !wasNotRun(call) &&
      labelled(content.length < 500 ? "Result" : "Start of the result", result(content)),
    call.update !== undefined && labelled("Update", json(call.update)),
    ...extras(call),
  ];
}

/** Who decided a call, or the calls that it made. @param {Call} call */
export function decisions({ decision, nested_decisions: nested = [] }) {
  /** @param {Decision & {name?: string}} made */
  const shown = (made) =>
    h(
      "div",
      "labelled decision",
      h(
        "div",
        "row",
        made.name && h("span", "name", made.name),
        h("strong", {}, decidedBy(made)),
        h("span", "hint", time(made.at)),
      ),
      made.args && (made.type === "edit" || made.name) && labelled("Arguments that ran", json(made.args)),
      made.type === "respond" && labelled("The tool did not run. The model read", code(made.message ?? "")),
    );
  return [...(decision ? [decision] : []), ...nested].map(shown);
}

/** @param {Call} call */
function extras({ repairs, artifact, job, progress, via, nested }) {
  return [
    via && labelled("Called through", h("span", "name", via)),
    nested?.length ? labelled("Calls that its code made", nested.map(nestedCall)) : null,
    repairs?.length ? labelled("Repairs", json(repairs)) : null,
    artifact !== undefined && labelled("Artifact", json(artifact)),
    job && labelled("Goes on as the job", h("span", "name", job)),
    progress !== undefined && labelled("Progress", json(progress)),
  ];
}

/** @param {NonNullable<Call["nested"]>[number]} call */
function nestedCall({ name, status, duration_ms }) {
  return h("div", "row", h("span", "name", name), badge(status), h("span", "hint push", duration(duration_ms)));
}

/** What a batch left behind. @param {Batch} batch */
function effects({ changed = {}, goto = [], calls, thread, user }) {
  const files = new Map(calls.flatMap((call) => call.files ?? []).map((file) => [`${file.source}/${file.path}`, file]));
  return [
    Object.keys(changed).length > 0 && labelled("State changed", pairs(changed)),
    goto.length > 0 && labelled("Hands over to", h("span", "name", goto.join(", "))),
    files.size > 0 &&
      labelled(
        "Files",
        [...files.values()].map((file, index) => fileView(thread && { id: thread.id, user }, file, index < 10)),
      ),
  ];
}

/** A batch's results, for someone who has just run or decided it. @param {Batch} batch */
export function outcome(batch) {
  const parts = (batch.messages ?? []).flatMap((message) => readMessage(message).parts);
  const replies = parts.filter((part) => part.kind === "result");
  const results = batch.calls.map((call, index) =>
    h(
      "div",
      "stack",
      h(
        "div",
        "row",
        h("span", "name", call.name),
        callBadge(call),
        call.duration_ms !== undefined && !wasNotRun(call) && h("span", "hint push", duration(call.duration_ms)),
      ),
      decisions(call),
      replies.length === batch.calls.length && call.decision?.type !== "respond" && result(replies[index].content),
      extras(call),
    ),
  );
  const { thread, user, messages = [] } = batch;
  return h(
    "div",
    "stack",
    results,
    replies.length !== batch.calls.length && messages.length > 0 && folded("Results", json(messages)),
    effects(batch),
    thread && h("a", { href: threadAddress({ id: thread.id, user }) }, `Open thread ${thread.id}`),
  );
}

/** Who changed what at each version. @param {ThreadRef} thread */
export function history(thread) {
  /** @param {string} [cursor] */
  async function load(cursor) {
    const page = await get(threadUrl(thread.id, "/history"), { limit: 100, cursor }, thread.user);
    return { items: page.history.map(version), next: page.next_cursor };
  }
  return paged(load, {
    more: "Later versions",
    none: empty("No history", "Nothing has been committed to this thread."),
  });
}

/** @param {JsonObject} record */
function version(record) {
  /** @type {{name: string, channels: string[]}[]} */
  const writers = record.writers ?? [];
  const summary = [
    record.messages_added > 0 && `${counted(record.messages_added, "message")} added, `,
    record.messages_removed > 0 && `${counted(record.messages_removed, "message")} removed, `,
    `by ${record.by}`,
  ];
  const rows = Object.entries(record.changed).flatMap(([channel, change]) => {
    const names = new Set(writers.filter((writer) => writer.channels.includes(channel)).map((writer) => writer.name));
    return changes(channel, change).map(([where, verb, value]) =>
      h(
        "div",
        "change",
        h(
          "div",
          "row",
          h("span", "name", where),
          h("span", "hint", verb, names.size > 0 && ` by ${[...names].join(", ")}`),
        ),
        json(value),
      ),
    );
  });
  return h(
    "article",
    "version",
    h(
      "div",
      "row",
      badge("", `v${record.version}`),
      h("strong", {}, CAUSES.get(record.kind) ?? record.kind),
      h("span", "hint", summary),
      record.agent && badge("", record.agent),
      h("span", "hint push", time(record.created_at)),
    ),
    rows,
  );
}

/** Flattens nested patches to one row for each value. @param {string} where @param {JsonObject} change @returns {[string, string, unknown][]} */
function changes(where, change) {
  if ("patch" in change)
    return Object.entries(change.patch).flatMap(([key, inner]) => changes(`${where}.${key}`, inner));
  return ["extend" in change ? [where, "extended", change.extend] : [where, "set", change.set]];
}
