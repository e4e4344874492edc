// The pieces that every view is made of. Text only ever enters the page as text nodes.

import { amendAddress } from "./api.js";

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} attributes
 *   A class, or attributes; a function is a listener, as in `onclick`.
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/** An element of index.html. @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {Element} element @param {(Child | Child[])[]} children */
export function fill(element, ...children) {
  const present = children.flat().filter((child) => child || child === 0);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : String(child))));
}

/**
 * Like `fill`, but the children that stay are not taken out and put back, which would cost them the focus.
 * @param {Element} element @param {Element[]} children In the order that they had.
 */
export function refill(element, children) {
  for (const child of [...element.children]) if (!children.includes(child)) child.remove();
  children.forEach(
    (child, at) => element.children[at] === child || element.insertBefore(child, element.children[at] ?? null),
  );
}

/** Makes one element of its list the marked one, and brings it into view. @param {HTMLElement} element */
export function mark(element) {
  for (const other of (element.closest("section") ?? document).querySelectorAll(".marked")) {
    other.classList.remove("marked");
    other.ariaCurrent = null;
  }
  element.classList.add("marked");
  element.ariaCurrent = "true";
  if (element instanceof HTMLDetailsElement) element.open = true;
  element.scrollIntoView({ block: "nearest" });
}

/** @param {string} text @param {() => unknown} onclick @param {string} [className] */
export function button(text, onclick, className) {
  return h("button", { type: "button", class: className, onclick }, text);
}

/** A screen without a list beside it. @param {string} className @param {(Child | Child[])[]} children */
export function screen(className, ...children) {
  return h("div", { class: "detail", id: "content", tabindex: -1 }, h("div", `page ${className}`, ...children));
}

/** A named part of a screen. @param {string} title @param {Child | Child[]} content @param {Child} [aside] */
export function region(title, content, aside) {
  return h("section", { class: "stack", "aria-label": title }, h("div", "row", h("h2", {}, title), aside), content);
}

/** @param {string | undefined} user */
export function forUser(user) {
  return user ? h("span", "badge plain", `for ${visible(user)}`) : undefined;
}

/** @type {Record<string, string>} */
const TONES = {
  success: "good",
  completed: "good",
  error: "bad",
  failed: "bad",
  pending: "warn",
  waiting: "warn",
  approval: "warn",
  running: "info",
  write: "info",
  idempotent: "info",
};

/** @param {string} word A status or an effect. */
export function tone(word) {
  return Object.hasOwn(TONES, word) ? TONES[word] : "plain";
}

/** @param {string} word @param {string} text */
export function badge(word, text = word) {
  return h("span", `badge ${tone(word)}`, text);
}

/** @param {unknown} error */
export function problem(error) {
  return h("p", { class: "problem", role: "alert" }, error instanceof Error ? error.message : String(error));
}

/** @param {string} title @param {Child[]} explanation */
export function empty(title, ...explanation) {
  return h("div", "empty", h("strong", {}, title), h("p", {}, explanation));
}

/** @param {string} title @param {(Child | Child[])[]} children */
export function labelled(title, ...children) {
  return h("div", "labelled", h("h4", {}, title), ...children);
}

/** @param {string} title @param {(Child | Child[])[]} children */
export function folded(title, ...children) {
  return h("details", {}, h("summary", {}, title), h("div", "stack", ...children));
}

/** Preformatted text, which a keyboard can scroll when it is long. @param {string} text */
export function code(text) {
  const isLong = text.length > 240 || text.split("\n").length > 5;
  return h("pre", { tabindex: isLong && 0 }, text);
}

/** Spells out the characters that hide or reorder text. @param {string} text */
export function visible(text) {
  const spell = (/** @type {string} */ mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]/g, spell);
}

const JSON_MARKS = /("[^"\\]*(?:\\.[^"\\]*)*")|\[\s*\]|\{\s*\}|[[\]{},:]|\s+/g;
const DEEPEST_INDENT = 20;

/** Puts one space after the commas and colons of JSON. @param {string} text */
function spaced(text) {
  return text.replace(
    JSON_MARKS,
    (mark, string) => string ?? (mark === "," || mark === ":" ? `${mark} ` : mark.replace(/\s/g, "")),
  );
}

/**
 * Indents JSON that is too long for a line. It works on the text, since parsing would reorder keys and respell numbers.
 * Other text is left alone.
 * @param {string} text @returns {string}
 */
export function laidOut(text) {
  try {
    JSON.parse(text);
  } catch {
    // The server may put a note in brackets on a line after a result.
    const note = text.lastIndexOf("\n[A person");
    return note > 0 && !text.slice(0, note).includes("\n") ? laidOut(text.slice(0, note)) + text.slice(note) : text;
  }
  const line = spaced(text);
  if (line.length <= 60) return line;
  let depth = 0;
  const newLine = (/** @type {number} */ step) => `\n${"  ".repeat(Math.min((depth += step), DEEPEST_INDENT))}`;
  return line.replace(JSON_MARKS, (mark) => {
    if (mark === "{" || mark === "[") return mark + newLine(1);
    if (mark === "}" || mark === "]") return newLine(-1) + mark;
    if (mark === ",") return mark + newLine(0);
    return mark === ":" ? ": " : mark.trim();
  });
}

/** JSON, on one line if it fits in `width`. @param {unknown} value */
export function pretty(value, width = 72) {
  const line = spaced(JSON.stringify(value) ?? "");
  return visible(line.length <= width ? line : JSON.stringify(value, null, 2));
}

/** @param {unknown} value */
export function json(value) {
  return code(pretty(value));
}

/** Names beside their values. Text of several lines, such as a program, keeps its lines. @param {Record<string, unknown>} object */
export function pairs(object) {
  const shown = (/** @type {unknown} */ value) =>
    typeof value === "string" && value.trim().includes("\n") ? code(visible(value)) : json(value);
  return h(
    "dl",
    "pairs",
    Object.entries(object).flatMap(([name, value]) => [h("dt", {}, visible(name)), h("dd", {}, shown(value))]),
  );
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ms */
export function duration(ms) {
  if (ms >= 60_000) return `${(ms / 60_000).toFixed(1)} min`;
  return ms >= 1000 ? `${(ms / 1000).toFixed(1)} s` : `${ms.toFixed(ms < 10 ? 1 : 0)} ms`;
}

/** The time of day, with the date unless it is today. @param {Date | string} when */
export function time(when) {
  const date = new Date(when);
  const isToday = date.toDateString() === new Date().toDateString();
  const text = date.toLocaleString(
    undefined,
    isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
  return h("time", { datetime: date.toISOString() }, text);
}

/**
 * A box that shows what `load` gives, or why it failed.
 * @param {() => Promise<Child | Child[]>} load @param {string} className
 */
export function later(load, className = "stack") {
  const box = h("div", className, h("p", "loading", "Loading…"));
  load().then(
    (content) => fill(box, content),
    (error) => fill(box, problem(error)),
  );
  return box;
}

/**
 * @typedef {(cursor?: string) => Promise<{items: Node[], next?: string}>} LoadPage
 * @typedef {object} PageOptions
 * @property {string} more
 * @property {Node} none
 * @property {boolean} [upwards] Later pages go on top.
 * @property {() => void} [onPage]
 */

/** A list that grows a page at a time, by its button or by `growUntil`. @param {LoadPage} load @param {PageOptions} options */
export function pager(load, { more, none, upwards, onPage }) {
  /** @type {string | undefined} */
  let cursor;
  /** @type {Promise<boolean> | undefined} */
  let loading;
  let pages = 0;
  const list = h("div", "stack");
  const status = h("div", {}, h("p", "loading", "Loading…"));
  const moreButton = h("button", { type: "button", hidden: true, onclick: grow }, more);

  /** Gives whether there is more to load. */
  async function addPage() {
    moreButton.ariaDisabled = "true";
    try {
      const { items, next } = await load(cursor);
      if (upwards) list.prepend(...items.reverse());
      else list.append(...items);
      cursor = next;
      moreButton.hidden = !next;
      moreButton.dataset.pages = String(++pages);
      fill(status, !list.firstChild && !next && none);
      onPage?.();
      return Boolean(next);
    } catch (error) {
      fill(status, problem(error));
      return false;
    } finally {
      moreButton.ariaDisabled = null;
    }
  }
  function grow() {
    return (loading ??= addPage().finally(() => (loading = undefined)));
  }
  const isComplete = () => pages > 0 && !cursor;
  const firstPage = grow();
  return {
    element: h("div", "stack", upwards ? [moreButton, status, list] : [list, status, moreButton]),
    list,
    firstPage,
    isComplete,
    /** @param {() => unknown} isEnough */
    async growUntil(isEnough) {
      await firstPage;
      while (!isEnough() && !isComplete() && (await grow()));
    },
  };
}

/** @param {LoadPage} load @param {PageOptions} options */
export function paged(load, options) {
  return pager(load, options).element;
}

/**
 * A filtered list of links beside the thing that is chosen. Arrow keys move through it. The filter is `q` in the address.
 * @param {string} noun What is listed, in the plural.
 * @param {HTMLElement} list Holds the links, which may arrive later.
 * @param {{addressOf?: (text: string) => string, controls?: Node}} options `addressOf` is where Enter goes when nothing matches.
 */
export function browser(noun, list, { addressOf, controls } = {}) {
  const links = () => [...list.querySelectorAll("a")];
  const shown = () => links().filter((link) => !link.hidden);
  const filter = h("input", {
    type: "search",
    id: "filter",
    "aria-label": `Filter ${noun}`,
    placeholder: `Filter ${noun}  ( / )`,
  });
  const noMatch = h("p", { class: "hint", role: "status" });
  const detail = h("div", { class: "detail", id: "content", tabindex: -1 });
  let chosen = { id: "", user: "" };

  function refresh() {
    const text = filter.value.trim().toLowerCase();
    for (const link of element.querySelectorAll(/** @type {"a"} */ ("a[data-search]")))
      link.hidden = !link.dataset.search?.toLowerCase().includes(text);
    for (const link of links())
      link.ariaCurrent = link.dataset.id === chosen.id && (link.dataset.user ?? "") === chosen.user ? "page" : null;
    fill(noMatch, text && !shown().length && `None match.${addressOf ? " Press Enter to open this id." : ""}`);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const stops = /** @type {HTMLElement[]} */ ([filter, ...shown()]);
    const at = stops.indexOf(/** @type {HTMLElement} */ (event.target));
    const text = filter.value.trim();
    if (at < 0) return;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") {
      stops[at + (event.key === "ArrowDown" ? 1 : -1)]?.focus();
    } else if (event.key === "Enter") {
      const link = at ? stops[at] : (shown().find((one) => one.dataset.id === text) ?? stops[1]);
      if (link) link.click();
      else if (addressOf && text) location.hash = addressOf(text);
      detail.focus();
    } else {
      return;
    }
    event.preventDefault();
  }

  filter.addEventListener("input", () => {
    amendAddress({ q: filter.value });
    refresh();
  });
  new MutationObserver(refresh).observe(list, { childList: true, subtree: true });
  const side = h("nav", { class: "side", "aria-label": `All ${noun}`, onkeydown }, filter, controls, noMatch, list);
  const element = h("div", "browser", side, detail);
  return {
    element,
    filter,
    refresh,
    /** @param {string} id @param {Node} content @param {{q?: string, user?: string}} query */
    choose(id, content, { q = filter.value, user = "" }) {
      if (id !== chosen.id) detail.scrollTop = 0;
      chosen = { id, user };
      filter.value = q;
      amendAddress({ q });
      fill(detail, content);
      refresh();
    },
  };
}

/**
 * One link in a `browser`.
 * @param {string} href @param {string} id @param {string} about
 * @param {{search: string, user?: string, flag?: Child}} more `search` is all the text that finds it.
 */
export function entry(href, id, about, { search, user, flag }) {
  const attributes = { href, class: "entry", "data-id": id, "data-user": user, "data-search": search };
  return h("a", attributes, h("span", "name", id), flag, h("span", "hint", about));
}
