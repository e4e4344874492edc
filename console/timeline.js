// What batches did: when each call ran, what it gave, and how the state changed.

import { get, path } from "./api.js";
import { badge, code, counted, duration, empty, h, json, labelled, paged, pairs, time, tone } from "./dom.js";
import { fileView } from "./files.js";
import { result } from "./transcript.js";

/**
 * @typedef {import("./api.js").Batch} Batch
 * @typedef {import("./api.js").Call} Call
 * @typedef {import("./api.js").JsonObject} JsonObject
 */

const CAUSES = new Map([
  ["batch", "Batch"],
  ["state", "Update"],
  ["messages", "Post"],
  ["job", "Job"],
  ["task", "Task"],
]);

/** A thread's latest batches, oldest first like its transcript. @param {string} threadId */
export function timeline(threadId) {
  /** @param {string} [cursor] */
  async function load(cursor) {
    const page = await get("/v1/batches", { thread: threadId, limit: 25, cursor });
    return { items: page.batches.map(batchCard), next: page.next_cursor };
  }
  const none = empty("No batches", "No calls have run here, or their entries in the ledger have expired.");
  return paged(load, { more: "Earlier batches", none, upwards: true });
}

/** @param {Batch} batch */
function batchCard(batch) {
  const span = Math.max(0, ...batch.calls.map((call) => (call.started_ms ?? 0) + (call.duration_ms ?? 0)));
  return h(
    "article",
    "card batch",
    h(
      "div",
      "row",
      badge(batch.status),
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
      batch.calls.map((call) => lane(call, span)),
    ),
    effects(batch),
  );
}

/** A call as a bar on its batch's time axis. @param {Call} call @param {number} span */
function lane(call, span) {
  const hasRun = call.status === "success" || call.status === "error";
  const bar = h("span", `bar ${tone(call.status)}`);
  if (hasRun && span > 0) {
    bar.style.left = `min(${(100 * (call.started_ms ?? 0)) / span}%, 100% - 4px)`;
    bar.style.width = `${(100 * (call.duration_ms ?? 0)) / span}%`;
  }
  const summary = h(
    "summary",
    {},
    h("span", { class: "name", title: call.name }, call.name),
    h("span", "track", hasRun && bar),
    h("span", "hint", hasRun ? [call.error && "failed, ", duration(call.duration_ms ?? 0)] : call.status),
  );
  const start = hasRun && `, started ${duration(call.started_ms ?? 0)} into the batch`;
  return h(
    "details",
    "lane",
    summary,
    h(
      "div",
      "stack",
      h("p", "hint", "Call ", call.tool_call_id || "with no id", start),
      call.error && labelled(call.error.code, code(call.error.message)),
      call.args && labelled("Arguments", json(call.args)),
      call.update !== undefined && labelled("Update", json(call.update)),
      extras(call),
    ),
  );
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
function effects({ changed = {}, goto = [], calls, thread }) {
  const files = new Map(calls.flatMap((call) => call.files ?? []).map((file) => [`${file.source}/${file.path}`, file]));
  return [
    Object.keys(changed).length > 0 && labelled("State changed", pairs(changed)),
    goto.length > 0 && labelled("Hands over to", h("span", "name", goto.join(", "))),
    files.size > 0 &&
      labelled(
        "Files",
        [...files.values()].map((file, index) => fileView(thread?.id, file, index < 10)),
      ),
  ];
}

/** A batch's results, for someone who has just run or decided it. @param {Batch} batch */
export function outcome(batch) {
  const results = batch.calls.map((call, index) => {
    const reply = batch.messages?.[index];
    // Formats other than LangChain's and OpenAI's gather or wrap their results, and are shown whole below.
    const isPlain = reply?.tool_call_id !== undefined;
    return h(
      "div",
      "stack",
      h(
        "div",
        "row",
        h("span", "name", call.name),
        badge(call.status, call.error?.code),
        call.duration_ms !== undefined && h("span", "hint push", duration(call.duration_ms)),
      ),
      isPlain && result(reply.content),
      extras(call),
    );
  });
  const wrapped = batch.messages?.filter((reply) => reply.tool_call_id === undefined) ?? [];
  return h(
    "div",
    "stack",
    results,
    wrapped.length > 0 && labelled("Results", json(wrapped)),
    effects(batch),
    batch.thread && h("a", { href: path`#/threads/${batch.thread.id}` }, `Open thread ${batch.thread.id}`),
  );
}

/** Who changed what at each version. @param {string} threadId */
export function history(threadId) {
  /** @param {string} [cursor] */
  async function load(cursor) {
    const page = await get(path`/v1/threads/${threadId}/history`, { limit: 100, cursor });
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
