// Browsing threads, and reading one.

import { amendAddress, get, getForEveryone, Problem, threadAddress, threadUrl, withQuery } from "./api.js";
import { approvalCard } from "./cards.js";
import {
  badge,
  browser,
  button,
  empty,
  entry,
  fill,
  forUser,
  h,
  later,
  mark,
  pager,
  pairs,
  problem,
  region,
  time,
  visible,
} from "./dom.js";
import { files } from "./files.js";
import { decidedBy, hasFinished, history, timeline, wasNotRun } from "./timeline.js";
import { annotate, transcript } from "./transcript.js";

/**
 * @typedef {import("./api.js").RecordedCall} RecordedCall
 * @typedef {import("./api.js").Thread} Thread
 * @typedef {import("./api.js").ThreadRef} ThreadRef
 * @typedef {import("./timeline.js").Lane} Lane
 * @typedef {import("./transcript.js").SaidCall} SaidCall
 * @typedef {{batch?: string, call?: string}} Target The call that the address names.
 */

/** @type {Record<string, {title: string, view: (thread: Thread & ThreadRef, target: Target) => HTMLElement}>} */
const TABS = {
  activity: { title: "Activity", view: activity },
  state: {
    title: "State",
    view: (thread) => h("div", "columns", region("Now", state(thread)), region("Changes", history(thread))),
  },
  files: { title: "Files", view: files },
};
const TYPING_MS = 200;

/** @param {Thread} thread */
const about = (thread) => [`Version ${thread.version}`, thread.agent].filter(Boolean).join(" · ");

/**
 * The threads of one space, newest first. The server finds ids by their start, and the filter finds text in the rest.
 * @param {string} prefix @param {string} [user] @returns {import("./dom.js").LoadPage}
 */
function recentThreads(prefix, user) {
  const seen = new Set();
  /** @type {import("./api.js").Query[]} The searches that have more to give. */
  let searches = prefix ? [{ prefix }, {}] : [{}];
  // The marks are an extra, so the list does not fail with them.
  /** @type {Promise<Set<string | undefined>>} */
  const failing = get("/v1/calls", { status: "error", since: "24h", limit: 100 }, user).then(
    ({ calls }) => new Set(calls.map((/** @type {RecordedCall} */ call) => call.thread)),
    () => new Set(),
  );
  return async () => {
    const pages = await Promise.all(
      searches.map((search) => get("/v1/threads", { order: "updated", limit: 200, ...search }, user)),
    );
    searches = searches
      .map((search, at) => ({ ...search, cursor: pages[at].next_cursor }))
      .filter(({ cursor }) => cursor);
    /** @type {Thread[]} */
    const threads = pages.flatMap((page) => page.threads).filter(({ id }) => !seen.has(id) && seen.add(id));
    threads.sort((a, b) => b.updated_at.localeCompare(a.updated_at));
    const failed = await failing;
    const items = threads.map((thread) => {
      const status = thread.open_batch ? "batch open" : time(thread.updated_at).textContent;
      const more = {
        search: `${thread.id} ${thread.agent ?? ""}`,
        user,
        flag: failed.has(thread.id) && badge("failed"),
      };
      return entry(threadAddress({ id: thread.id, user }), thread.id, `${about(thread)} · ${status}`, more);
    });
    return { items, next: searches.length ? "more" : undefined };
  };
}

/** The threads in which a call failed, end users' too, each with a link to its latest failure. @returns {import("./dom.js").LoadPage} */
function failedThreads() {
  const seen = new Set();
  return async (cursor) => {
    /** @type {{calls: RecordedCall[], next_cursor?: string}} */
    const page = await getForEveryone("/v1/calls", { status: "error", limit: 200, cursor });
    const items = page.calls.flatMap(({ thread: id, user, name, error, batch_id, index, created_at }) => {
      const key = JSON.stringify([id, user]);
      if (id === undefined || seen.has(key)) return [];
      seen.add(key);
      const facts = [user && `for ${visible(user)}`, name, time(created_at).textContent].filter(Boolean).join(" · ");
      const more = { search: [id, user, name, error?.code].join(" "), user, flag: badge("failed") };
      return entry(threadAddress({ id, user }, { batch: batch_id, call: index }), id, facts, more);
    });
    return { items, next: page.next_cursor };
  };
}

/** @returns {import("./main.js").Section} */
export function threadsSection() {
  const list = h("div", {}, h("p", "loading", "Loading…"));
  /** @type {HTMLInputElement} */
  const whose = h("input", {
    "aria-label": "For user",
    placeholder: "For user",
    autocomplete: "off",
    spellcheck: "false",
    onchange: () => (location.hash = withQuery("#/threads", { user: whose.value.trim() })),
  });
  const onlyFailed = h("input", { type: "checkbox", onchange: () => relist() });
  const controls = h("div", "stack", h("label", "switch", onlyFailed, "Only with failures"), whose);
  /** @type {string | undefined} */
  let user;
  let listed = "";
  let typing = 0;
  const { element, choose, filter } = browser("threads", list, {
    addressOf: (id) => threadAddress({ id, user }),
    controls,
  });
  filter.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => element.isConnected && relist(), TYPING_MS);
  });

  async function relist() {
    const [isFailed, prefix] = [onlyFailed.checked, filter.value.trim()];
    amendAddress({ failed: isFailed ? 1 : undefined });
    const wanted = JSON.stringify(isFailed || [prefix, user]);
    if (wanted === listed) return;
    listed = wanted;
    whose.hidden = isFailed;
    const noThreads = user
      ? `No threads for ${visible(user)}.`
      : "No threads yet. Each end user has a list of their own.";
    const none = h("p", "hint", isFailed ? "No call has failed on a thread." : noThreads);
    const pages = pager(isFailed ? failedThreads() : recentThreads(prefix, user), { more: "More threads", none });
    // The old list stays until the new one is here, and the keyboard keeps its place in it.
    await pages.firstPage;
    if (wanted !== listed) return;
    const focused = list.querySelector(/** @type {"a"} */ ("a:focus"))?.href;
    fill(list, pages.element);
    [...list.querySelectorAll("a")].find(({ href }) => href === focused)?.focus();
  }

  /** @param {string[]} route @param {Record<string, string>} query */
  function show([id = "", tab = "activity"], query) {
    user = query.user || undefined;
    whose.value = user ?? "";
    if (query.failed) onlyFailed.checked = true;
    const reload = () => {
      listed = "";
      show([id, tab], { user: query.user });
    };
    const hint = "A thread is made by its first write, such as POST /v1/threads/{id}/execute.";
    // The page is made anew, so the control that was in use has to be found again.
    const focused = document.activeElement?.id;
    const page = id
      ? threadPage({ id, user }, Object.hasOwn(TABS, tab) ? tab : "activity", query, reload)
      : h("div", "page", empty("Choose a thread", hint));
    choose(id, page, query);
    if (focused) document.getElementById(focused)?.focus();
    void relist();
  }
  return { element, show };
}

/** @param {ThreadRef} ref @param {string} tab @param {Target} target @param {() => void} reload */
function threadPage(ref, tab, target, reload) {
  const { id, user } = ref;
  const facts = h("span", "row", forUser(user));
  const tabs = Object.entries(TABS).map(([name, { title }]) =>
    h("a", { id: `tab-${name}`, href: threadAddress(ref, {}, name), "aria-current": name === tab && "page" }, title),
  );

  /** @param {Target} marked */
  async function view(marked) {
    try {
      /** @type {Thread} */
      const thread = await get(threadUrl(id), {}, user);
      const parent =
        thread.parent && h("a", { href: threadAddress({ id: thread.parent, user }) }, `Subagent of ${thread.parent}`);
      fill(facts, forUser(user), badge("", about(thread)), parent);
      return TABS[tab].view({ ...thread, user }, marked);
    } catch (error) {
      if (!(error instanceof Problem) || error.status !== 403 || tab !== "activity") throw error;
      return ledgerAlone(ref, marked, error);
    }
  }
  const content = h(
    "div",
    {},
    later(() => view(target)),
  );

  // Only the view is made anew, so that what is typed into another card stays.
  /** @param {import("./api.js").Batch} batch */
  function card(batch) {
    function leave() {
      if (!element.isConnected) return;
      if (element.contains(document.activeElement)) document.getElementById("content")?.focus();
      element.remove();
      fill(
        content,
        later(() => view({})),
      );
    }
    const element = approvalCard({ ...batch, user }, { onFinished: leave, onDismiss: leave });
    return element;
  }
  const cards = h("div", "stack");
  get("/v1/batches", { thread: id, status: "waiting" }, user).then(
    ({ batches }) => fill(cards, batches.map(card)),
    // The view fails too, and says why.
    () => {},
  );

  const refresh = button("Refresh", reload, "push");
  refresh.id = "refresh";
  return h(
    "div",
    "page",
    h("div", "row", h("h1", "name", id), facts, refresh),
    h("nav", { class: "tabs", "aria-label": "Views of this thread" }, tabs),
    cards,
    content,
  );
}

/** @param {ReturnType<typeof timeline>} ledger @param {Target} target @param {HTMLElement} status */
async function markTarget(ledger, { batch, call }, status) {
  if (!batch) return undefined;
  const lane = await ledger.reach(batch, Number(call ?? 0));
  if (lane) {
    mark(lane.element);
    lane.element.querySelector("summary")?.focus({ preventScroll: true });
  } else {
    fill(status, problem("The call that this address names is not in the thread’s ledger."));
  }
  return lane;
}

/** A key with only `approve` reads a thread's calls, and not its messages. @param {ThreadRef} thread @param {Target} target @param {Error} refusal */
function ledgerAlone(thread, target, refusal) {
  const ledger = timeline(thread, {});
  const status = h("div");
  void markTarget(ledger, target, status);
  return [h("p", "hint", `Only the timeline is shown. ${refusal.message}`), status, region("Timeline", ledger.element)];
}

/** The transcript beside the timeline, where each call leads to itself in the other. @param {ThreadRef} thread @param {Target} target */
function activity(thread, target) {
  const status = h("div");
  const said = transcript(thread, { onPage: noteDecisions, onFind: findInTimeline });
  const ledger = timeline(thread, { onPage: noteDecisions, onFind: findInTranscript });
  const keyOfLane = (/** @type {Lane} */ { call }) => call.tool_call_id || (call.via ?? call.name);
  const keyOfCall = (/** @type {SaidCall} */ { id, name }) => id || name;

  /** Ids may repeat, and the ledger loses its oldest batches first, so calls are paired from the end. */
  function twins() {
    /** @type {Map<string, SaidCall[]>} */
    const byKey = new Map();
    for (const call of said.calls) byKey.set(keyOfCall(call), [...(byKey.get(keyOfCall(call)) ?? []), call]);
    const jobs = new Set(ledger.lanes.map(({ call }) => call.job));
    const finished = ledger.lanes.filter(({ batch }) => hasFinished(batch) && !jobs.has(batch.id));
    return finished.toReversed().flatMap((lane) => {
      const call = byKey.get(keyOfLane(lane))?.pop();
      return call ? [{ lane, call }] : [];
    });
  }

  /** A job is in the transcript as the call that started it. @param {Lane} lane */
  const twinOf = (lane) => twins().find((twin) => twin.lane === lane || twin.lane.call.job === lane.batch.id)?.call;

  const wholeTranscript = () => said.growUntil(() => false);

  function noteDecisions() {
    if (!said.isComplete()) return;
    for (const { lane, call } of twins())
      if (lane.call.decision) annotate(call, decidedBy(lane.call.decision), !wasNotRun(lane.call));
  }

  /** @param {Lane} lane */
  async function findInTranscript(lane) {
    await wholeTranscript();
    const call = twinOf(lane);
    fill(status, !call && problem("This call is not in the transcript."));
    if (call) markBoth(lane, call, call.element);
  }

  /** @param {SaidCall} call */
  async function findInTimeline(call) {
    const find = () => twins().find((twin) => twin.call === call)?.lane;
    await wholeTranscript();
    await ledger.growUntil(find);
    const lane = find();
    fill(status, !lane && problem("This call is not in the ledger. It ran elsewhere, or its entry has expired."));
    if (lane) markBoth(lane, call, lane.element);
  }

  /** @param {Lane} lane @param {SaidCall} call @param {HTMLElement} sought Last, since a narrow screen has room for one. */
  function markBoth(lane, call, sought) {
    [lane.element, call.element, sought].forEach((element) => mark(element));
    sought.querySelector("summary")?.focus({ preventScroll: true });
    amendAddress({ batch: lane.batch.id, call: lane.index });
  }

  void markTarget(ledger, target, status).then(async (lane) => {
    if (!lane) return;
    await wholeTranscript();
    const call = twinOf(lane);
    if (call) mark(call.element);
    mark(lane.element);
  });
  return h(
    "div",
    "stack",
    status,
    h("div", "columns paired", region("Transcript", said.element), region("Timeline", ledger.element)),
  );
}

/** @param {Thread} thread */
function state(thread) {
  return Object.keys(thread.state).length
    ? h("div", "card", pairs(thread.state))
    : empty("No state", "No channel has been written.");
}
