// The pieces that every view is made of. Text only ever enters the page as text nodes.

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

/** @param {Element} element @param {(Child | Child[])[]} children */
export function fill(element, ...children) {
  const present = children.flat().filter((child) => child || child === 0);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : String(child))));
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

/** Puts a space after the commas and colons of JSON, so that it wraps well. Other text is left alone. @param {string} text */
export function spaced(text) {
  try {
    JSON.parse(text);
  } catch {
    return text;
  }
  return text.replace(/("[^"\\]*(?:\\.[^"\\]*)*")|[,:](?!\s)/g, (mark, string) => string ?? `${mark} `);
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
 * A list that grows a page at a time.
 * @param {(cursor?: string) => Promise<{items: Node[], next?: string}>} load
 * @param {{more: string, none: Node, upwards?: boolean}} options With `upwards`, later pages go on top.
 */
export function paged(load, { more, none, upwards }) {
  /** @type {string | undefined} */
  let cursor;
  const list = h("div", "stack");
  const status = h("div", {}, h("p", "loading", "Loading…"));
  const button = h("button", { type: "button", hidden: true, onclick: grow }, more);
  async function grow() {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    try {
      const { items, next } = await load(cursor);
      if (upwards) list.prepend(...items.reverse());
      else list.append(...items);
      cursor = next;
      button.hidden = !next;
      fill(status, !list.firstChild && none);
    } catch (error) {
      fill(status, problem(error));
    }
    button.ariaDisabled = null;
  }
  void grow();
  return h("div", "stack", upwards ? [button, status, list] : [list, status, button]);
}

/**
 * A filtered list of links beside the thing that is chosen. Arrow keys move through it.
 * @param {string} noun What is listed, in the plural.
 * @param {HTMLElement} list Holds the links, which may arrive later.
 * @param {(text: string) => string} [addressOf] Where Enter goes when nothing matches.
 */
export function browser(noun, list, addressOf) {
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
  let chosen = "";

  function refresh() {
    const text = filter.value.trim().toLowerCase();
    for (const link of links()) {
      link.hidden = !link.dataset.search?.toLowerCase().includes(text);
      link.ariaCurrent = link.dataset.id === chosen ? "page" : null;
    }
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

  filter.addEventListener("input", refresh);
  new MutationObserver(refresh).observe(list, { childList: true, subtree: true });
  const side = h("nav", { class: "side", "aria-label": `All ${noun}`, onkeydown }, filter, noMatch, list);
  return {
    element: h("div", "browser", side, detail),
    /** @param {string} id @param {Node} content */
    choose(id, content) {
      if (id !== chosen) detail.scrollTop = 0;
      chosen = id;
      refresh();
      fill(detail, content);
    },
  };
}

/** One link in a `browser`. @param {string} href @param {string} id @param {string} about @param {string[]} tags */
export function entry(href, id, about, tags = []) {
  const attributes = { href, class: "entry", "data-id": id, "data-search": [id, about, ...tags].join(" ") };
  return h("a", attributes, h("span", "name", id), h("span", "hint", about));
}
