// The frame around the views: routes, the key, the theme, shortcuts, and the count of waiting calls.

import { credentials, events, setCredentials } from "./api.js";
import { approvalsSection, waitingBatches } from "./approvals.js";
import { fill } from "./dom.js";
import { needsAPerson } from "./pending.js";
import { threadsSection } from "./threads.js";
import { toolsSection } from "./tools.js";

/**
 * @typedef {object} Section
 * @property {HTMLElement} element
 * @property {(route: string[]) => void} show Takes the parts of the address after the section's name.
 * @property {(waiting: import("./api.js").Batch[] | Error) => void} [onWaiting]
 */

const SECTIONS = new Map([
  ["tools", toolsSection],
  ["threads", threadsSection],
  ["approvals", approvalsSection],
]);
const POLL_MS = 4000;

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const dialog = /** @type {HTMLDialogElement} */ (byId("key-dialog"));
const keyInput = /** @type {HTMLInputElement} */ (byId("key"));
const userInput = /** @type {HTMLInputElement} */ (byId("user"));

/** @type {{name: string, section: Section} | undefined} */
let current;
/** Set by a 401, so that polling does not ask for a key again and again. */
let refused = false;

function routeParts() {
  try {
    return location.hash.split("/").slice(1).map(decodeURIComponent);
  } catch {
    return [];
  }
}

function route() {
  const [asked, ...rest] = routeParts();
  const name = SECTIONS.has(asked) ? asked : "tools";
  if (current?.name !== name) {
    current = { name, section: (SECTIONS.get(name) ?? toolsSection)() };
    fill(byId("view"), current.section.element);
    void poll();
  }
  current.section.show(rest);
  for (const link of byId("sections").querySelectorAll("a"))
    link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  document.title = `${rest[0] || name[0].toUpperCase() + name.slice(1)} · Toolyard`;
}

async function poll() {
  const asking = current;
  const waiting = await waitingBatches().catch((/** @type {Error} */ error) => error);
  if (asking !== current) return;
  const count =
    waiting instanceof Error ? 0 : waiting.flatMap((batch) => (batch.pending ?? []).filter(needsAPerson)).length;
  byId("waiting").hidden = !count;
  byId("waiting").textContent = String(count);
  current?.section.onWaiting?.(waiting);
}

/** Starts afresh, so that nothing read with one key stays on show under another. */
function restart() {
  const { key, user } = credentials();
  byId("open-key").textContent = key ? (user ? `Key, as ${user}` : "Change key") : "Set key";
  current = undefined;
  refused = false;
  route();
}

function askForKey(reason = "") {
  byId("key-reason").textContent = reason;
  byId("key-reason").hidden = !reason;
  ({ key: keyInput.value, user: userInput.value } = credentials());
  dialog.showModal();
  keyInput.select();
}

/** @param {string} key @param {string} user */
function useKey(key, user) {
  setCredentials(key, user);
  dialog.close();
  restart();
}

function setUpKey() {
  byId("open-key").onclick = () => askForKey();
  byId("close-key").onclick = () => dialog.close();
  byId("forget-key").onclick = () => useKey("", "");
  byId("key-form").onsubmit = (event) => {
    event.preventDefault();
    useKey(keyInput.value.trim(), userInput.value.trim());
  };
  events.addEventListener("unauthorized", () => {
    if (!refused) askForKey(credentials().key ? "The server did not accept this key." : "This server needs a key.");
    refused = true;
  });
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

/** `local` links here with its random key, in a fragment, which no request or log carries. */
function takeKeyFromAddress() {
  if (!location.hash.startsWith("#key=")) return;
  setCredentials(decodeURIComponent(location.hash.slice("#key=".length)), "");
  history.replaceState(null, "", location.pathname);
}

function setUpKeyboard() {
  byId("skip").onclick = () => byId("content").focus();
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    document.querySelector(/** @type {"input"} */ ("#filter"))?.select();
  });
}

takeKeyFromAddress();
setUpKey();
setUpTheme();
setUpKeyboard();
addEventListener("hashchange", route);
events.addEventListener("batches", poll);
setInterval(() => document.hidden || refused || poll(), POLL_MS);
restart();
