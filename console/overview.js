// The opening screen: what waits, what failed lately, and how each tool is doing.

import { getForEveryone, withQuery } from "./api.js";
import { failureRow } from "./calls.js";
import { callsChart, latencyChart } from "./chart.js";
import {
  badge,
  button,
  counted,
  duration,
  empty,
  fill,
  forUser,
  h,
  pretty,
  problem,
  region,
  screen,
  time,
  visible,
} from "./dom.js";
import { needsAPerson } from "./pending.js";

/**
 * @typedef {import("./api.js").Batch} Batch
 * @typedef {import("./chart.js").Step} Step
 * @typedef {import("./chart.js").Figures & {name: string, codes: Record<string, number>, series: Step[]}} ToolFigures
 */

const HOUR = 3600;
const PERIODS = [
  { since: "15m", title: "15 min", stepSeconds: 30, steps: 30 },
  { since: "1h", title: "1 hour", stepSeconds: 120, steps: 30 },
  { since: "24h", title: "24 hours", stepSeconds: HOUR, steps: 24 },
  { since: "7d", title: "7 days", stepSeconds: 6 * HOUR, steps: 28 },
  { since: "30d", title: "30 days", stepSeconds: 24 * HOUR, steps: 30 },
];
const DEFAULT_PERIOD = PERIODS[2];
const ROWS_SHOWN = 5;
const TOOLS_SHOWN = 25;
const REFRESH_MS = 60_000;

/** @typedef {(typeof PERIODS)[number]} Period */

/** @returns {import("./main.js").Section} */
export function overviewSection() {
  const loading = () => h("p", "loading", "Loading…");
  const [waits, failures, tools] = [0, 1, 2].map(() => h("div", "stack", loading()));
  const allWaits = h("a", { class: "push", href: "#/approvals" });
  const allFailures = h("a", "push", "All failures");
  const totals = h("span", "hint");
  const periodLinks = PERIODS.map(({ since, title }) =>
    h("a", { href: withQuery("#/overview", { period: since }) }, title),
  );
  let period = DEFAULT_PERIOD;
  let loadedAt = 0;
  let loads = 0;
  let shownWaits = "";
  let toolsShown = TOOLS_SHOWN;

  async function loadFailures() {
    const { calls } = await getForEveryone("/v1/calls", { status: "error", since: period.since, limit: ROWS_SHOWN });
    if (!calls.length)
      return () => fill(failures, empty("Nothing failed", `No recorded call failed in the last ${period.title}.`));
    return () => fill(failures, h("div", "card records", calls.map(failureRow)));
  }

  async function loadTools() {
    const asked = period;
    /** @type {{tools: ToolFigures[], since: string}} */
    const stats = await getForEveryone("/v1/calls/stats", { since: asked.since, step: `${asked.stepSeconds}s` });
    const all = stats.tools.toSorted((a, b) => b.errors - a.errors);
    const sum = (/** @type {"calls" | "errors"} */ figure) => all.reduce((total, tool) => total + tool[figure], 0);
    function showAll() {
      toolsShown = Infinity;
      draw();
    }
    function draw() {
      fill(totals, `${counted(sum("calls"), "call")} and ${counted(sum("errors"), "error")} in ${asked.title}`);
      const explanation =
        "The ledger has calls that are on a thread, write or wait. storage.record: all adds the rest.";
      const rows = all
        .slice(0, toolsShown)
        .map((tool) => toolRow(tool, everyStep(tool.series, stats.since, asked), asked));
      fill(
        tools,
        all.length ? h("div", "card records", figuresTable(rows)) : empty("No calls in this period", explanation),
        all.length > toolsShown && button(`Show all ${all.length} tools`, showAll),
      );
    }
    return draw;
  }

  function load() {
    const number = ++loads;
    loadedAt = Date.now();
    /** @param {Promise<() => void>} drawing @param {HTMLElement} box */
    const drawIfLatest = (drawing, box) =>
      drawing.then(
        (draw) => number === loads && draw(),
        (error) => number === loads && fill(box, problem(error)),
      );
    void drawIfLatest(loadFailures(), failures);
    void drawIfLatest(loadTools(), tools);
  }

  /** @param {Batch[] | Error} waiting */
  function onWaiting(waiting) {
    const isInUse = [failures, tools].some((box) => box.contains(document.activeElement));
    if (Date.now() - loadedAt > REFRESH_MS && !isInUse) load();
    if (waiting instanceof Error) {
      shownWaits = "";
      return fill(waits, problem(waiting));
    }
    // Those that a person can end come first, and of those the oldest.
    const all = waiting.toReversed().flatMap((batch) => (batch.pending ?? []).map((pending) => ({ batch, pending })));
    all.sort((a, b) => Number(needsAPerson(b.pending)) - Number(needsAPerson(a.pending)));
    const ids = JSON.stringify(all.map(({ pending }) => pending.id));
    if (ids === shownWaits) return;
    shownWaits = ids;
    fill(allWaits, all.length > ROWS_SHOWN ? `All ${all.length} that wait` : "All that wait");
    const rows = all.slice(0, ROWS_SHOWN).map(waitRow);
    fill(
      waits,
      rows.length ? h("div", "card records", rows) : empty("Nothing is waiting", "No call waits for anyone."),
    );
  }

  /** @param {string[]} _route @param {Record<string, string>} query */
  function show(_route, query) {
    period = PERIODS.find(({ since }) => since === query.period) ?? DEFAULT_PERIOD;
    periodLinks.forEach((link, at) => (link.ariaCurrent = PERIODS[at] === period ? "true" : null));
    allFailures.href = withQuery("#/calls", { status: "error", since: period.since });
    load();
  }

  const legend = h(
    "span",
    { class: "row hint legend push", "aria-hidden": "true" },
    h("span", {}, "Calls"),
    h("span", "bad", "Errors"),
    h("span", "plain", "Median"),
    h("span", "info", "95th percentile"),
  );
  const element = screen(
    "wide overview",
    h(
      "div",
      "row",
      h("h1", {}, "Overview"),
      totals,
      h("nav", { class: "periods push", "aria-label": "Period" }, periodLinks),
      button("Refresh", load),
    ),
    h("div", "columns", region("Waiting", waits, allWaits), region("Failed lately", failures, allFailures)),
    region("By tool", tools, legend),
  );
  return { element, show, onWaiting };
}

/** @param {{batch: Batch, pending: import("./api.js").Pending}} wait */
function waitRow({ batch, pending }) {
  const gist =
    pending.summary ??
    pending.message ??
    (pending.source && `A login to ${pending.source}`) ??
    pretty(pending.args, Infinity);
  return h(
    "article",
    "record linked",
    h(
      "div",
      "row",
      h("a", { class: "name", href: withQuery("#/approvals", { batch: batch.id }) }, pending.name),
      badge(needsAPerson(pending) ? "waiting" : "", pending.kind),
      forUser(batch.user),
      h("span", "hint push", time(batch.created_at)),
    ),
    h("p", "hint line", visible(gist.slice(0, 300))),
  );
}

/** The server leaves out the steps without calls. @param {Step[]} series @param {string} since @param {Period} period */
function everyStep(series, since, { steps, stepSeconds }) {
  const [first, length] = [Date.parse(since), stepSeconds * 1000];
  const all = Array.from({ length: steps }, (_, at) => ({
    at: new Date(first + at * length).toISOString(),
    calls: 0,
    errors: 0,
    p50_ms: 0,
    p95_ms: 0,
  }));
  for (const { at, calls, errors, p50_ms, p95_ms } of series) {
    // The period ends a moment after now, which makes a sliver of one more step.
    const step = all[Math.min(steps - 1, Math.round((Date.parse(at) - first) / length))];
    if (calls > step.calls) Object.assign(step, { p50_ms, p95_ms });
    step.calls += calls;
    step.errors += errors;
  }
  return all;
}

/** @param {HTMLElement[]} rows */
function figuresTable(rows) {
  const titles = ["Tool", "Calls", "Errors", "Calls over time", "Median", "95th percentile", "Latency over time"];
  const heads = titles.map((title) => h("th", { scope: "col", class: title.endsWith("over time") && "plot" }, title));
  return h("table", "figures", h("thead", {}, h("tr", {}, heads)), h("tbody", {}, rows));
}

/** @param {ToolFigures} tool @param {Step[]} steps @param {Period} period */
function toolRow({ name, calls, errors, codes, p50_ms, p95_ms }, steps, { since }) {
  const figure = (/** @type {string} */ label, /** @type {Node | string} */ value) =>
    h("td", { "data-label": label }, value);
  const percent = (100 * errors) / calls;
  const failed = {
    class: "errors",
    href: withQuery("#/calls", { tool: name, status: "error", since }),
    title: Object.entries(codes)
      .map(([code, count]) => `${code}: ${count}`)
      .join("\n"),
  };
  return h(
    "tr",
    {},
    h("th", { scope: "row" }, h("a", { class: "name", href: withQuery("#/calls", { tool: name, since }) }, name)),
    figure("Calls", calls.toLocaleString()),
    figure(
      "Errors",
      errors ? h("a", failed, `${errors.toLocaleString()} (${percent < 1 ? "<1" : Math.round(percent)}%)`) : "0",
    ),
    h("td", "plot", callsChart(name, steps)),
    figure("Median", duration(p50_ms)),
    figure("95th", duration(p95_ms)),
    h("td", "plot", latencyChart(name, steps)),
  );
}
