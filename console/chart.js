// Small charts of one tool over time. Each says in words what it shows, and each step has its figures as a tooltip.

import { counted, duration } from "./dom.js";

/**
 * @typedef {{calls: number, errors: number, p50_ms: number, p95_ms: number}} Figures
 * @typedef {Figures & {at: string}} Step A step without calls has zeros.
 */

const HEIGHT = 32;
const STEP_WIDTH = 10;
/** One error among thousands of calls must still be seen. */
const LEAST_BAR = 3;

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {Step} step */
function start({ at }) {
  return new Date(at).toLocaleString(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
}

/** @param {Step[]} steps @param {keyof Figures} figure */
function highest(steps, figure) {
  return steps.reduce((most, step) => (step.calls && step[figure] >= most[figure] ? step : most));
}

/** @param {string} label @param {Step[]} steps @param {Element[]} marks @param {(step: Step) => string} describe */
function chart(label, steps, marks, describe) {
  const width = steps.length * STEP_WIDTH;
  const tips = steps.map((step, at) =>
    svg(
      "rect",
      { class: "step", x: at * STEP_WIDTH, width: STEP_WIDTH, height: HEIGHT },
      svg("title", {}, `From ${start(step)}: ${step.calls ? describe(step) : "no calls"}`),
    ),
  );
  const frame = {
    class: "chart",
    role: "img",
    "aria-label": label,
    viewBox: `0 0 ${width} ${HEIGHT}`,
    preserveAspectRatio: "none",
  };
  return svg("svg", frame, svg("path", { class: "axis", d: `M0 ${HEIGHT}H${width}` }), ...marks, ...tips);
}

/** Bars of calls, with their errors at the foot. @param {string} tool @param {Step[]} steps */
export function callsChart(tool, steps) {
  const [busiest, worst] = [highest(steps, "calls"), highest(steps, "errors")];
  const bars = steps.flatMap((step, at) =>
    /** @type {const} */ (["calls", "errors"]).flatMap((figure) => {
      const height = Math.max(LEAST_BAR, (HEIGHT * step[figure]) / busiest.calls);
      return step[figure]
        ? svg("rect", { class: figure, x: at * STEP_WIDTH + 1, y: HEIGHT - height, width: STEP_WIDTH - 2, height })
        : [];
    }),
  );
  const errors = worst.errors ? `Most errors: ${worst.errors}, from ${start(worst)}.` : "No errors.";
  const label = `Calls to ${tool} over time. Most calls: ${busiest.calls}, from ${start(busiest)}. ${errors}`;
  return chart(label, steps, bars, (step) => `${counted(step.calls, "call")}, ${counted(step.errors, "error")}`);
}

/** Lines of the median and the 95th percentile, broken where there were no calls. @param {string} tool @param {Step[]} steps */
export function latencyChart(tool, steps) {
  const slowest = highest(steps, "p95_ms");
  const lines = /** @type {const} */ (["p50", "p95"]).flatMap((name) => {
    const points = steps.map((step, at) => {
      const y = HEIGHT - 1 - ((HEIGHT - 3) * step[`${name}_ms`]) / (slowest.p95_ms || 1);
      return step.calls ? `${(at + 0.5) * STEP_WIDTH} ${y.toFixed(1)}` : "";
    });
    const line = points.map((point, at) => point && (points[at - 1] ? "L" : "M") + point);
    const dots = points.map((point, at) => (point && !points[at - 1] && !points[at + 1] ? `M${point}h0` : ""));
    return [svg("path", { class: name, d: line.join("") }), svg("path", { class: `${name} dots`, d: dots.join("") })];
  });
  const label = `Latency of ${tool} over time. Highest 95th percentile: ${duration(slowest.p95_ms)}, from ${start(slowest)}.`;
  return chart(
    label,
    steps,
    lines,
    (step) => `median ${duration(step.p50_ms)}, 95th percentile ${duration(step.p95_ms)}`,
  );
}
