// The frame around the screens: routes, the theme, shortcuts, the count of waiting calls, and the place over a reload.

import { address, events } from "./api.js";
import { approvalsSection, waitingBatches } from "./approvals.js";
import { callsSection } from "./calls.js";
import { updateCards } from "./cards.js";
import { byId, fill } from "./dom.js";
import { isRefused, setUpKey } from "./keys.js";
import { overviewSection } from "./overview.js";
import { needsAPerson } from "./pending.js";
import { threadsSection } from "./threads.js";
import { toolsSection } from "./tools.js";

/**
 * @typedef {object} Section
 * @property {HTMLElement} element
 * @property {(route: string[], query: Record<string, string>) => void} show Takes the address after the section's name.
 * @property {(waiting: import("./api.js").Batch[] | Error) => void} [onWaiting]
 */

const SECTIONS = new Map([
  ["overview", overviewSection],
  ["calls", callsSection],
  ["tools", toolsSection],
  ["threads", threadsSection],
  ["approvals", approvalsSection],
]);
const POLL_MS = 4000;
const RESTORING_MS = 5000;

/** @type {{name: string, section: Section} | undefined} */
let current;
let polls = 0;
let latestPollShown = 0;

function route() {
  const { parts, query } = address();
  const [asked, ...rest] = parts;
  const name = SECTIONS.has(asked) ? asked : "overview";
  if (current?.name !== name) {
    current = { name, section: (SECTIONS.get(name) ?? overviewSection)() };
    fill(byId("view"), current.section.element);
    void poll();
  }
  current.section.show(rest, query);
  for (const link of byId("sections").querySelectorAll("a"))
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  document.title = `${rest[0] || name[0].toUpperCase() + name.slice(1)} · Toolyard`;
}

async function poll() {
  const [asking, number] = [current, ++polls];
  const waiting = await waitingBatches().catch((/** @type {Error} */ error) => error);
  if (asking !== current || number < latestPollShown) return;
  latestPollShown = number;
  const count =
    waiting instanceof Error ? 0 : waiting.flatMap((batch) => (batch.pending ?? []).filter(needsAPerson)).length;
  byId("waiting").hidden = !count;
  byId("waiting").textContent = String(count);
  if (!(waiting instanceof Error)) updateCards(waiting);
  current?.section.onWaiting?.(waiting);
}

/** Starts afresh, so that nothing read with one key stays on show under another. */
function restart() {
  current = undefined;
  route();
}

/** The address says what is on show. This keeps the rest: the pages loaded, the calls opened, and how far it was scrolled. */
function keepPlaceOverReload() {
  const all = (/** @type {string} */ selector) => [...document.querySelectorAll(/** @type {"button"} */ (selector))];
  const scrollers = () => all("html, .side, #content, .paired > section");
  /** @type {{hash: string, tops: number[], pages: Record<string, number>, opened: string[]} | null} */
  const place = JSON.parse(sessionStorage.getItem("toolyard.place") ?? "null");
  sessionStorage.removeItem("toolyard.place");
  addEventListener("pagehide", () => {
    const tops = scrollers().map((element) => element.scrollTop);
    const pages = Object.fromEntries(all("[data-pages]").map((more) => [more.textContent, Number(more.dataset.pages)]));
    const opened = all("details[id][open]").map(({ id }) => id);
    sessionStorage.setItem("toolyard.place", JSON.stringify({ hash: location.hash, tops, pages, opened }));
  });
  if (place?.hash !== location.hash) return;

  // The content comes in pieces, so this is done again and again, until the reader takes over.
  const restoring = setInterval(() => {
    for (const more of all("[data-pages]:not([hidden])"))
      if (Number(more.dataset.pages) < place.pages[more.textContent]) more.click();
    for (const id of place.opened) document.getElementById(id)?.setAttribute("open", "");
    scrollers().forEach((element, at) => (element.scrollTop = place.tops[at] ?? 0));
  }, 100);
  const stop = () => clearInterval(restoring);
  setTimeout(stop, RESTORING_MS);
  for (const type of ["wheel", "pointerdown", "keydown", "hashchange"]) addEventListener(type, stop, { once: true });
}

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (localStorage.getItem("toolyard.theme") ?? (system.matches ? "dark" : "light")) === "dark";
  const apply = () => {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    byId("theme").textContent = isDark() ? "Light theme" : "Dark theme";
  };
  byId("theme").onclick = () => {
    localStorage.setItem("toolyard.theme", isDark() ? "light" : "dark");
    apply();
  };
  system.onchange = apply;
  apply();
}

function setUpKeyboard() {
  byId("skip").onclick = () => byId("content").focus();
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    document.querySelector(/** @type {"input"} */ ("#filter, .filters input"))?.select();
  });
}

setUpKey();
setUpTheme();
setUpKeyboard();
keepPlaceOverReload();
addEventListener("hashchange", route);
events.addEventListener("batches", poll);
events.addEventListener("credentials", restart);
setInterval(() => document.hidden || isRefused() || poll(), POLL_MS);
restart();
