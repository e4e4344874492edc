// Browsing tools, and trying one.

import { credentials, events, getAll, path, postBatch, threadUrl, withQuery } from "./api.js";
import { approvalCard } from "./cards.js";
import { badge, browser, code, empty, entry, fill, folded, h, json, labelled, later } from "./dom.js";
import { actionForm, argumentsForm, field, readObject } from "./form.js";
import { outcome } from "./timeline.js";

/** @typedef {import("./api.js").Tool} Tool */

/** Kept from tool to tool, since one user's calls usually share them. */
const lastUsed = { context: "", state: "", thread: "" };
events.addEventListener("credentials", () => Object.assign(lastUsed, { context: "", state: "", thread: "" }));

/** @returns {import("./main.js").Section} */
export function toolsSection() {
  /** @type {Promise<Tool[]>} */
  const tools = getAll("/v1/tools", "tools");
  const link = (/** @type {Tool} */ tool) =>
    entry(path`#/tools/${tool.name}`, tool.name, tool.description.split("\n")[0], { search: searchText(tool) });
  const { element, choose, refresh } = browser(
    "tools",
    later(() =>
      tools.then(
        (all) => all.map(link),
        () => [],
      ),
    ),
  );

  /** @param {string} [name] */
  async function page(name) {
    const all = await tools;
    const tool = all.find((one) => one.name === name);
    if (tool) return toolPage(tool);
    if (name) return empty("No such tool", `There is no tool called ${name} for this key.`);
    if (!all.length) return empty("No tools", "Declare one under tools in toolyard.yaml.");
    // The tiles follow the filter too, once they are on the page.
    requestAnimationFrame(refresh);
    return [
      h("h1", {}, "Tools"),
      h("p", "lead", "Choose one to see what a model is told of it, and to try it."),
      h("div", "tiles", all.map(tile)),
    ];
  }
  return {
    element,
    show: ([name], { q }) =>
      choose(
        name,
        later(() => page(name), "page"),
        { q },
      ),
  };
}

/** @param {Tool} tool */
function traits(tool) {
  return [badge(tool.effect), tool.approval && badge("approval"), ...tool.tags.map((tag) => badge("", `#${tag}`))];
}

/** All that the filter looks through, with tags as they are shown. @param {Tool} tool */
function searchText(tool) {
  const shownTraits = traits(tool).map((trait) => (trait ? trait.textContent : ""));
  return [tool.name, tool.description.split("\n")[0], ...shownTraits].join(" ");
}

/** @param {Tool} tool */
function tile(tool) {
  return h(
    "a",
    { class: "card tile", href: path`#/tools/${tool.name}`, "data-search": searchText(tool) },
    h("span", "name", tool.name),
    h("p", "hint", tool.description.split("\n")[0]),
    h("div", "row", traits(tool)),
  );
}

/** @param {Tool} tool */
function toolPage(tool) {
  const result = h(
    "section",
    { class: "stack", "aria-label": "Result", "aria-live": "polite" },
    empty("Not run yet", "The result appears here, as the model would read it."),
  );
  const [summary, ...rest] = tool.description.split("\n\n");
  return [
    h("div", "row", h("h1", "name", tool.name), traits(tool)),
    h("p", "lead", summary),
    h(
      "div",
      "columns",
      h(
        "div",
        "stack",
        h("div", "card", tryForm(tool, result)),
        rest.length > 0 &&
          folded(rest[0].startsWith("Examples:") ? "Examples" : "Rest of the description", code(rest.join("\n\n"))),
        folded(
          "Schema",
          labelled("Input", json(tool.input_schema)),
          tool.output_schema && labelled("Output", json(tool.output_schema)),
        ),
        h("p", {}, h("a", { href: withQuery("#/calls", { tool: tool.name }) }, "Recent calls to this tool")),
      ),
      result,
    ),
  ];
}

/** @param {Tool} tool @param {HTMLElement} result */
function tryForm(tool, result) {
  const args = argumentsForm(tool.input_schema);
  const context = h("textarea", { rows: 2, placeholder: '{"user_id": "u7"}' }, lastUsed.context);
  const state = h("textarea", { rows: 2, placeholder: "{ }" }, lastUsed.state);
  const thread = h("input", { value: lastUsed.thread, autocomplete: "off" });
  const surroundings = folded(
    "Context, state and thread",
    field("Context", context, "Trusted data that your backend would send."),
    field("State", state, "The starting state. On a thread, an update that is applied first."),
    field("Thread", thread, "Stores the call on this thread, which is made if it is new."),
  );
  surroundings.open = Object.values(lastUsed).some(Boolean);

  async function run() {
    const call = { id: `console_${Date.now().toString(36)}`, name: tool.name, args: args.read() };
    const body = { tool_calls: [call], context: readObject(context, "Context"), state: readObject(state, "State") };
    const url = thread.value ? threadUrl(thread.value, "/execute") : "/v1/execute";
    Object.assign(lastUsed, { context: context.value, state: state.value, thread: thread.value });
    fill(result, h("p", "loading", "Running…"));
    try {
      const batch = await postBatch(url, body);
      fill(
        result,
        batch.status === "waiting" ? approvalCard(batch) : h("div", "card", outcome(batch)),
        folded("As curl", code(curl(url, body))),
      );
    } catch (error) {
      fill(result, empty("No result", "The request failed."));
      throw error;
    }
  }

  const note = tool.effect === "read" ? "Ctrl+Enter" : "Ctrl+Enter. This runs for real, and can change things.";
  return actionForm(
    run,
    args.element,
    surroundings,
    h("div", "row", h("button", "primary", "Run"), h("span", "hint", note)),
  );
}

/** The same request for a shell. The key itself stays off the page. @param {string} url @param {unknown} body */
function curl(url, body) {
  const quote = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  const { key, user } = credentials();
  const lines = [
    `curl ${quote(location.origin + url)}`,
    key && '-H "Authorization: Bearer $TOOLYARD_API_KEY"',
    user && `-H ${quote(`Toolyard-User: ${user}`)}`,
    `--json ${quote(JSON.stringify(body))}`,
  ];
  return lines.filter(Boolean).join(" \\\n  ");
}
