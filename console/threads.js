// Browsing threads, and reading one.

import { get, path } from "./api.js";
import { approvalCard } from "./approvals.js";
import { badge, browser, empty, entry, h, later, paged, pairs, time } from "./dom.js";
import { files } from "./files.js";
import { history, timeline } from "./timeline.js";
import { transcript } from "./transcript.js";

/** @typedef {import("./api.js").Thread} Thread */

/** @type {Map<string, {title: string, view: (thread: Thread) => HTMLElement}>} */
const TABS = new Map([
  [
    "activity",
    {
      title: "Activity",
      view: ({ id }) => h("div", "columns", column("Transcript", transcript(id)), column("Timeline", timeline(id))),
    },
  ],
  [
    "state",
    {
      title: "State",
      view: (thread) => h("div", "columns", column("Now", state(thread)), column("Changes", history(thread.id))),
    },
  ],
  ["files", { title: "Files", view: ({ id }) => files(id) }],
]);

/** @param {string} id */
const addressOf = (id) => path`#/threads/${id}`;

/** @param {Thread} thread */
const about = (thread) => [`Version ${thread.version}`, thread.agent].filter(Boolean).join(" · ");

/** @param {Thread} thread */
function link(thread) {
  const status = thread.open_batch ? "batch open" : time(thread.updated_at).textContent;
  return entry(addressOf(thread.id), thread.id, `${about(thread)} · ${status}`);
}

/** @returns {import("./main.js").Section} */
export function threadsSection() {
  /** @param {string} [cursor] */
  async function load(cursor) {
    /** @type {{threads: Thread[], next_cursor?: string}} */
    const page = await get("/v1/threads", { limit: 200, cursor });
    return { items: page.threads.map(link), next: page.next_cursor };
  }
  const list = paged(load, { more: "More threads", none: h("p", "hint", "No threads yet.") });
  const { element, choose } = browser("threads", list, addressOf);

  /** @param {string[]} route */
  function show([id, tab = "activity"]) {
    if (!id)
      return choose(
        "",
        h(
          "div",
          "page",
          empty("Choose a thread", "A thread is made by its first write, such as POST /v1/threads/{id}/execute."),
        ),
      );
    // The page is made anew, so the control that was in use has to be found again.
    const focused = document.activeElement?.id;
    choose(
      id,
      threadPage(id, TABS.has(tab) ? tab : "activity", () => show([id, tab])),
    );
    if (focused) document.getElementById(focused)?.focus();
  }
  return { element, show };
}

/** @param {string} id @param {string} tab @param {() => void} reload */
function threadPage(id, tab, reload) {
  const facts = h("span", "row");
  const tabs = [...TABS].map(([name, { title }]) =>
    h("a", { id: `tab-${name}`, href: `${addressOf(id)}/${name}`, "aria-current": name === tab && "page" }, title),
  );
  async function body() {
    /** @type {[Thread, {batches: import("./api.js").Batch[]}]} */
    const [thread, waiting] = await Promise.all([
      get(path`/v1/threads/${id}`),
      get("/v1/batches", { thread: id, status: "waiting" }),
    ]);
    facts.append(badge("", about(thread)));
    if (thread.parent) facts.append(h("a", { href: addressOf(thread.parent) }, `Subagent of ${thread.parent}`));
    const onFinished = () => {
      if (!facts.isConnected) return;
      reload();
      document.getElementById("content")?.focus();
    };
    return [...waiting.batches.map((batch) => approvalCard(batch, onFinished)), TABS.get(tab)?.view(thread)];
  }
  return h(
    "div",
    "page",
    h(
      "div",
      "row",
      h("h1", "name", id),
      facts,
      h("button", { type: "button", id: "refresh", class: "push", onclick: reload }, "Refresh"),
    ),
    h("nav", { class: "tabs", "aria-label": "Views of this thread" }, tabs),
    later(body),
  );
}

/** @param {string} title @param {HTMLElement} content */
function column(title, content) {
  return h("section", { class: "stack", "aria-label": title }, h("h2", {}, title), content);
}

/** @param {Thread} thread */
function state(thread) {
  return Object.keys(thread.state).length
    ? h("div", "card", pairs(thread.state))
    : empty("No state", "No channel has been written.");
}
