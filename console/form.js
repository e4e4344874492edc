// A form made from a JSON Schema. It only turns text into JSON: the server judges the values,
// so that what you read is what a model would.

import { parse } from "./api.js";
import { fill, h, pretty, problem } from "./dom.js";

/**
 * @typedef {import("./api.js").JsonObject} JsonObject
 * @typedef {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} Input
 * @typedef {{input: Input, read: () => unknown}} Control `read` gives `undefined` for a value left out.
 */

const RULES = {
  format: "format",
  minimum: "at least",
  exclusiveMinimum: "above",
  maximum: "at most",
  exclusiveMaximum: "below",
  minLength: "min length",
  maxLength: "max length",
  minItems: "min items",
  maxItems: "max items",
  pattern: "matches",
};

let fieldsMade = 0;

/** @param {string} label @param {Input} input @param {string} [help] @param {string} [kind] */
export function field(label, input, help, kind) {
  input.id = `field-${++fieldsMade}`;
  input.spellcheck = false;
  if (help) input.setAttribute("aria-describedby", `${input.id}-help`);
  return h(
    "div",
    "field",
    h("div", "row", h("label", { for: input.id }, label), kind && h("span", "hint", kind)),
    input,
    help && h("p", { class: "hint", id: `${input.id}-help` }, help),
  );
}

/** @param {Input} input @param {string} label @param {string} expected @returns {never} */
function refuse(input, label, expected) {
  input.ariaInvalid = "true";
  input.addEventListener("input", () => (input.ariaInvalid = null), { once: true });
  input.closest("details")?.setAttribute("open", "");
  input.focus();
  throw new Error(`${label} must be ${expected}.`);
}

/** @param {Input} input @param {string} label @param {string} expected @returns {any} */
function readJson(input, label, expected) {
  try {
    return input.value.trim() ? parse(input.value) : undefined;
  } catch {
    return refuse(input, label, expected);
  }
}

/** @param {Input} input @param {string} label @returns {JsonObject | undefined} */
export function readObject(input, label) {
  const value = readJson(input, label, "a JSON object");
  return value === undefined || (value && Object.getPrototypeOf(value) === Object.prototype)
    ? value
    : refuse(input, label, "a JSON object");
}

/** Follows a local `$ref`. @param {any} schema @param {JsonObject} root @returns {JsonObject} */
function follow(schema, root) {
  const steps = /** @type {string[]} */ (schema?.$ref?.startsWith("#/") ? schema.$ref.split("/").slice(1) : []);
  return { ...(steps.length ? steps.reduce((at, step) => at?.[step], root) : {}), ...schema };
}

/** Looks through a `$ref` and "this or null". @param {any} schema @param {JsonObject} root @returns {JsonObject} */
function simplify(schema, root) {
  const whole = follow(schema, root);
  const choices = (whole.anyOf ?? whole.oneOf ?? []).filter((/** @type {any} */ one) => one.type !== "null");
  const merged = choices.length === 1 ? { ...follow(choices[0], root), ...whole } : whole;
  const types = [merged.type ?? []].flat().filter((type) => type !== "null");
  return { ...merged, type: types.length === 1 ? types[0] : undefined };
}

/** @param {unknown} value */
function plain(value) {
  return typeof value === "string" ? value : pretty(value);
}

/** @param {unknown[]} values @param {JsonObject} schema @param {unknown} initial @returns {Control} */
function choice(values, schema, initial) {
  const unset = "default" in schema ? `Default: ${plain(schema.default)}` : "Not set";
  const options = values.map((value) => h("option", { selected: pretty(value) === pretty(initial) }, plain(value)));
  const input = h("select", {}, h("option", { value: "" }, unset), options);
  return { input, read: () => values[input.selectedIndex - 1] };
}

/** @param {string} name @param {JsonObject} schema @param {unknown} initial @param {boolean} required @returns {Control} */
function control(name, schema, initial, required) {
  if (schema.enum || schema.type === "boolean") return choice(schema.enum ?? [true, false], schema, initial);
  const placeholder = "default" in schema ? plain(schema.default) : undefined;
  if (schema.type === "string") {
    const isLong =
      schema.maxLength > 1000 || String(initial).includes("\n") || /^(content|code|text|body|\w+_string)$/.test(name);
    const input = isLong ? h("textarea", { rows: 4, placeholder }) : h("input", { placeholder, autocomplete: "off" });
    input.value = plain(initial ?? "");
    return { input, read: () => input.value || (required ? "" : undefined) };
  }
  const isNumber = schema.type === "integer" || schema.type === "number";
  const shape = schema.type === "array" ? "[ ]" : schema.type === "object" ? "{ }" : "JSON";
  const input = isNumber
    ? h("input", { placeholder, autocomplete: "off" })
    : h("textarea", { rows: 3, placeholder: placeholder ?? shape });
  input.value = pretty(initial);
  return { input, read: () => readJson(input, name, isNumber ? "a number" : "JSON") };
}

/** @param {string} name @param {JsonObject} schema @param {unknown} initial @param {boolean} required */
function parameter(name, schema, initial, required) {
  const { input, read } = control(name, schema, initial, required);
  input.ariaRequired = String(required);
  const rules = Object.entries(RULES).flatMap(([keyword, words]) =>
    keyword in schema ? [`${words} ${plain(schema[keyword])}`] : [],
  );
  const type = schema.type === "array" && schema.items?.type ? `array of ${schema.items.type}` : (schema.type ?? "any");
  const element = field(
    name,
    input,
    schema.description,
    [type, required ? "required" : "optional", ...rules].join(" · "),
  );
  // A control can change a value just by holding it (null, "", line ends), so an untouched one gives it back as it was.
  const untouched = input.value;
  return { name, element, read: () => (initial !== undefined && input.value === untouched ? initial : read()) };
}

/** @param {JsonObject} schema @param {JsonObject} initial */
function asFields(schema, initial) {
  const given = new Map(Object.entries(initial));
  const fields = Object.entries(schema.properties ?? {}).map(([name, property]) =>
    parameter(name, simplify(property, schema), given.get(name), schema.required?.includes(name) ?? false),
  );
  const read = () => {
    const values = new Map([...given, ...fields.map(({ name, read }) => /** @type {const} */ ([name, read()]))]);
    return Object.fromEntries([...values].filter(([, value]) => value !== undefined));
  };
  return {
    elements: fields.length ? fields.map(({ element }) => element) : [h("p", "hint", "This tool takes no arguments.")],
    read,
  };
}

/** @param {JsonObject} _schema @param {JsonObject} initial */
function asJson(_schema, initial) {
  const input = h("textarea", { rows: 8 }, pretty(initial));
  return { elements: [field("Arguments as JSON", input)], read: () => readObject(input, "The arguments") ?? {} };
}

/**
 * A tool's arguments, as fields or as JSON. `read` throws if some text is not the JSON that it should be.
 * @param {JsonObject} schema @param {JsonObject} initial
 */
export function argumentsForm(schema, initial = {}, title = "Arguments") {
  const isFreeForm = !Object.keys(schema.properties ?? {}).length && schema.additionalProperties !== false;
  const raw = h("input", { type: "checkbox", checked: isFreeForm, onchange: flip });
  let editor = (isFreeForm ? asJson : asFields)(schema, initial);
  const body = h("div", "stack", editor.elements);
  const status = h("div");
  function flip() {
    try {
      editor = (raw.checked ? asJson : asFields)(schema, editor.read());
      fill(body, editor.elements);
      fill(status);
    } catch (error) {
      raw.checked = !raw.checked;
      fill(status, problem(error));
    }
  }
  const heading = h("div", "row", h("h3", {}, title), !isFreeForm && h("label", "switch push", raw, "Edit as JSON"));
  return { element: h("div", "stack", heading, body, status), read: () => editor.read() };
}

/**
 * Any value: an object as its fields, and all else as one.
 * @param {string} label @param {JsonObject} schema
 * @returns {{element: HTMLElement, read: () => unknown}}
 */
export function valueForm(label, schema) {
  const hasFields = Object.keys(schema.properties ?? {}).length > 0;
  return hasFields ? argumentsForm(schema, {}, label) : parameter(label, simplify(schema, schema), undefined, true);
}

/**
 * A form that does one thing at a time, shows why it failed, and also submits on Ctrl+Enter.
 * @param {() => Promise<void>} action @param {(import("./dom.js").Child)[]} children
 */
export function actionForm(action, ...children) {
  const status = h("div");
  const form = h("form", { class: "stack", onsubmit, onkeydown }, children, status);
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(status);
    await action().catch((error) => fill(status, problem(error)));
    form.ariaBusy = null;
  }
  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    // On another button, such as Reject, the form's own action is the last thing that was meant.
    if (event.target instanceof HTMLElement && event.target.matches("button[type=button]")) event.target.click();
    else if (!event.repeat) form.requestSubmit();
  }
  return form;
}
