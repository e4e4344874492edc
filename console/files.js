// A thread's files. They are fetched with the key, so a plain link to one would not do.

import { get, path, request, threadUrl } from "./api.js";
import { code, empty, fill, h, later, paged, problem } from "./dom.js";

/**
 * @typedef {import("./api.js").FileRef} FileRef
 * @typedef {import("./api.js").ThreadRef} ThreadRef
 */

const IMAGE_TYPES = new Map([
  ["png", "image/png"],
  ["jpg", "image/jpeg"],
  ["jpeg", "image/jpeg"],
  ["gif", "image/gif"],
  ["webp", "image/webp"],
  ["svg", "image/svg+xml"],
]);
const LARGEST_PREVIEW = 8 << 20;
const TEXT_SHOWN = 64 << 10;

/** @param {ThreadRef} thread @param {string} source @param {string} file */
function address(thread, source, file) {
  const steps = file.split("/").filter(Boolean).map(encodeURIComponent);
  return threadUrl(thread.id, [path`/files/${source}`, ...steps].join("/"));
}

/** @param {number} bytes */
function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1 << 20 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / (1 << 20)).toFixed(1)} MiB`;
}

/** A `data:` URL has no origin, so even opened in a tab of its own an SVG cannot reach the key. @param {Blob} blob @returns {Promise<string>} */
function dataUrl(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** @param {() => Promise<Blob>} read @param {FileRef} file @param {string} [imageType] */
async function preview(read, file, imageType) {
  if (file.size > LARGEST_PREVIEW) return h("p", "hint", "This file is too large to show.");
  const blob = await read();
  if (imageType) return h("img", { src: await dataUrl(new Blob([blob], { type: imageType })), alt: file.path });
  const text = await blob.slice(0, TEXT_SHOWN).text();
  if (text.includes("\0")) return h("p", "hint", "This file is neither text nor an image.");
  return [code(text), blob.size > TEXT_SHOWN && h("p", "hint", `These are the first ${size(TEXT_SHOWN)}.`)];
}

/** @param {() => Promise<Blob>} read @param {string} name */
async function download(read, name) {
  const blob = new Blob([await read()], { type: "application/octet-stream" });
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** A disclosure whose content is made when it is first opened. @param {HTMLElement} summary @param {() => Node} make */
function lazy(summary, make) {
  const details = h("details", "file", summary);
  details.addEventListener("toggle", () => details.append(make()), { once: true });
  return details;
}

/**
 * A file's name, which opens to show it as it is now. Without a thread there is no route to it.
 * @param {ThreadRef | undefined} thread @param {FileRef} file @param {boolean} openImage
 */
export function fileView(thread, file, openImage) {
  const heading = [h("span", "name", file.path.replace(/^\//, "")), h("span", "hint push", size(file.size))];
  if (thread === undefined) return h("div", "row", heading);
  const read = async () => (await request(address(thread, file.source, file.path), { user: thread.user })).blob();
  const name = file.path.slice(file.path.lastIndexOf("/") + 1);
  const imageType = IMAGE_TYPES.get(name.slice(name.lastIndexOf(".") + 1).toLowerCase());
  const status = h("div");
  const onclick = () =>
    download(read, name).then(
      () => fill(status),
      (error) => fill(status, problem(error)),
    );
  const view = lazy(h("summary", {}, heading), () =>
    h(
      "div",
      "stack",
      later(() => preview(read, file, imageType)),
      h(
        "div",
        "row",
        h("button", { type: "button", class: "small", "aria-label": `Download ${name}`, onclick }, "Download"),
      ),
      status,
    ),
  );
  view.open = openImage && imageType !== undefined;
  return view;
}

/** @param {ThreadRef} thread @param {string} source @param {string} at @returns {HTMLElement} */
function folder(thread, source, at) {
  /** @param {import("./api.js").JsonObject} item */
  const row = (item) =>
    item.type === "folder"
      ? lazy(h("summary", {}, h("span", "name", `${item.path.replace(/^\//, "")}/`)), () =>
          folder(thread, source, item.path),
        )
      : fileView(thread, { source, path: item.path, size: item.size }, false);
  /** @param {string} [cursor] */
  async function load(cursor) {
    const page = await get(address(thread, source, at), { limit: 200, cursor }, thread.user);
    return { items: page.entries.map(row), next: page.next_cursor };
  }
  return paged(load, { more: "More files", none: h("p", "hint", "This folder is empty.") });
}

/** The folders that a thread's tools work in. @param {ThreadRef} thread */
export function files(thread) {
  return later(async () => {
    /** @type {{sources: string[]}} */
    const { sources } = await get(threadUrl(thread.id, "/files"), {}, thread.user);
    if (!sources.length) return empty("No files", "No files source in the config gives each thread a folder.");
    return sources.map((source) => h("section", "card folder", h("h2", {}, source), folder(thread, source, "")));
  });
}
