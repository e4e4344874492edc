// Reads a message of any provider's format as a list of parts. The server's own conversion would leave out
// whatever the formats do not share: reasoning, documents, links to images and calls that the provider ran.

import { parse } from "./api.js";

/**
 * @typedef {import("./api.js").JsonObject} JsonObject
 * @typedef {{kind: "call", id: string, name: string, args: unknown}} CallPart
 * @typedef {{kind: "result", id: string, name?: string, content: unknown, failed: boolean, artifact?: unknown}} ResultPart
 * @typedef {{kind: "text" | "thinking" | "refusal", text: string}
 *   | {kind: "image", url: string}
 *   | {kind: "attachment", noun: string, facts: string[], text?: string}
 *   | {kind: "other", type: string, block: unknown}
 *   | CallPart | ResultPart} Part
 */

const ROLES = new Map([
  ["human", "user"],
  ["user_input", "user"],
  ["ai", "assistant"],
  ["model", "assistant"],
  ["model_output", "assistant"],
]);
/** The types of entries that hold content. Any other entry without a role is one block of the assistant's turn. */
const MESSAGE_TYPES = /^(human|user|ai|assistant|system|developer|tool|chat|user_input|model_output)$/;
const CALL_TYPES =
  /^(tool_use|tool-call|(invalid_)?tool_call|(function|custom_tool|computer|(local_)?shell|apply_patch)_call)$/;
const RESULT_TYPES =
  /^(tool[_-]result|function_result|(function|custom_tool|computer|(local_)?shell|apply_patch)_call_output)$/;
const THINKING_TYPES = /^((redacted_)?thinking|reasoning(_content)?|thought)$/;
const MEDIA_TYPES = /^(?:input_)?(image|document|file|audio|video|media|text-plain)(?:[_-](?:url|data|id))?$/;

/** @param {unknown} value @returns {any[]} */
const listOf = (value) => [value ?? []].flat();

/** The first of these that is text. @param {unknown[]} values */
const firstText = (...values) =>
  /** @type {string | undefined} */ (values.find((value) => value && typeof value === "string"));

/** @param {unknown} stored @returns {{role: string, parts: Part[]}} */
export function readMessage(stored) {
  if (typeof stored === "string") return { role: "user", parts: readBlocks(stored) };
  if (Array.isArray(stored)) return { role: "assistant", parts: stored.flatMap((item) => readMessage(item).parts) };
  const entry = /** @type {JsonObject} */ (stored);
  // LangChain's messages are flat, `{type, data}` or `{lc, id, kwargs}`.
  const written = String(
    entry.kwargs ? listOf(entry.id).at(-1) : (entry.role ?? entry.type ?? (entry.parts ? "user" : "ai")),
  );
  const name = written.replace(/Message(Chunk)?$/, "").toLowerCase();
  if (!entry.role && !entry.kwargs && !MESSAGE_TYPES.test(name)) return { role: "assistant", parts: readBlocks(entry) };
  const fields = entry.kwargs ?? (entry.data && typeof entry.data === "object" ? entry.data : entry);
  const role = ROLES.get(name) ?? name;
  const content = [
    ...listOf(fields.content ?? fields.parts),
    ...listOf(fields.images).map((data) => ({ type: "image", data })),
  ];
  const parts = readBlocks(content);
  if (role === "tool" && !parts.some((part) => part.kind === "result"))
    return { role, parts: [readResult({ ...fields, content })] };

  const extra = { ...fields.additional_kwargs, ...fields };
  const thought = firstText(extra.thinking, extra.reasoning_content, extra.reasoning);
  const calls = [...listOf(fields.tool_calls ?? fields.toolCalls), ...listOf(fields.invalid_tool_calls)].map(readCall);
  return {
    role,
    parts: [
      ...readBlocks(thought && { type: "thinking", thinking: thought }),
      // LangChain has each call twice: among the provider's blocks, and in its own list.
      ...parts.filter((part) => part.kind !== "call" || !calls.length),
      ...readBlocks(firstText(extra.refusal) && { type: "refusal", refusal: extra.refusal }),
      ...readBlocks(extra.audio && { type: "audio", ...extra.audio }),
      ...calls,
    ],
  };
}

/** @param {unknown} content Text, a block or a list of them. @returns {Part[]} */
export function readBlocks(content) {
  return listOf(content).flatMap((block) => (block === "" || block === null ? [] : readBlock(block)));
}

/** @param {any} block @returns {Part | Part[]} */
function readBlock(block) {
  if (typeof block !== "object") return { kind: "text", text: String(block) };
  const type = String(block.type ?? "");
  const call = block.toolUse ?? block.functionCall ?? block.function_call ?? (CALL_TYPES.test(type) && block);
  if (call && !block.providerExecuted) return readCall(call);
  const result =
    block.toolResult ?? block.functionResponse ?? block.function_response ?? (RESULT_TYPES.test(type) && block);
  if (result) return readResult(result);
  if (THINKING_TYPES.test(type) || block.thought === true || block.reasoningContent)
    return { kind: "thinking", text: thoughtIn(block) };
  if (type === "refusal") return { kind: "refusal", text: firstText(block.refusal, block.text) ?? "" };
  const media = readMedia(block, type);
  if (media) return media;
  if (typeof block.text === "string") return block.text ? { kind: "text", text: block.text } : [];
  if (!type && block.json !== undefined) return { kind: "text", text: JSON.stringify(block.json) };
  return { kind: "other", type: type || (Object.keys(block).find((key) => block[key] !== null) ?? "unknown"), block };
}

/** @param {JsonObject} block */
function thoughtIn(block) {
  const pieces = [...listOf(block.summary), ...listOf(block.content)].map((piece) => firstText(piece, piece?.text));
  const wrapped = block.reasoningContent?.reasoningText ?? block.reasoning_content;
  return firstText(block.thinking, block.reasoning, block.text, wrapped?.text) ?? pieces.filter(Boolean).join("\n\n");
}

/** @param {JsonObject} made @returns {CallPart} */
function readCall(made) {
  const inner = made.function ?? made.custom ?? made;
  let args = inner.args ?? inner.arguments ?? inner.input ?? inner.action ?? inner.operation ?? {};
  try {
    if (typeof args === "string") args = parse(args);
  } catch {
    // Arguments that are not JSON are shown as the model wrote them.
  }
  const id = firstText(made.call_id, made.callId, made.toolUseId, made.toolCallId, made.id) ?? "";
  return { kind: "call", id, name: firstText(inner.name, inner.toolName, made.type) ?? "", args };
}

/** @param {JsonObject} given @returns {ResultPart} */
function readResult(given) {
  const { response, output } = given;
  const isWrapped = response && Object.keys(response).length === 1;
  const answered = isWrapped ? (response.output ?? response.error ?? response.result ?? response) : response;
  const body = given.content ?? given.result ?? output?.value ?? output ?? answered;
  const areBlocks = Array.isArray(body) && !response && !String(output?.type).endsWith("json");
  const content = [
    ...(areBlocks ? body : [typeof body === "string" ? body : (JSON.stringify(body) ?? "")]),
    ...listOf(given.parts),
  ];
  const isMarked =
    ["error", "failed"].includes(given.status) || given.is_error || response?.error || /^error/.test(output?.type);
  const [first] = readBlocks(content);
  // Some formats mark a failure by its text alone.
  const saysSo = given.status !== "success" && first?.kind === "text" && /^(ERROR|RETRY): /.test(first.text);
  return {
    kind: "result",
    id:
      firstText(
        given.tool_call_id,
        given.tool_use_id,
        given.toolUseId,
        given.toolCallId,
        given.call_id,
        given.callId,
        given.id,
      ) ?? "",
    name: firstText(given.name, given.tool_name, given.toolName),
    content,
    failed: Boolean(isMarked || saysSo),
    artifact: given.artifact,
  };
}

/** An image, a document or a recording, whether it is inline, linked or known by an id. @param {JsonObject} block @param {string} type @returns {Part | undefined} */
function readMedia(block, type) {
  const ofGemini = block.inlineData ?? block.inline_data ?? block.fileData ?? block.file_data;
  const ofBedrock = type ? undefined : ["image", "document", "video", "audio"].find((key) => block[key]);
  const named = MEDIA_TYPES.exec(type)?.[1] ?? ofBedrock ?? (ofGemini && "file");
  if (!named) return undefined;
  const nested = [ofGemini, block[named], block.image_url, block.input_audio].find(
    (one) => one && typeof one === "object",
  );
  const about = { ...block, ...nested, ...(nested?.source ?? block.source) };
  const mime = firstText(about.mime_type, about.mimeType, about.media_type, about.mediaType);
  const payload = firstText(about.base64, about.data, about.bytes, about.image, about.file_data);
  const url =
    firstText(
      about.url,
      about.image_url,
      about.file_url,
      about.fileUri,
      about.file_uri,
      about.uri,
      about.s3Location?.uri,
    ) ?? (payload && /^[a-z\d]+:/i.test(payload) && about.type !== "text" ? payload : undefined);
  const isImage = named === "image" || Boolean(mime?.startsWith("image/"));
  if (isImage && url?.startsWith("data:image/")) return { kind: "image", url };
  if (isImage && payload && !url) {
    const imageType = mime?.startsWith("image/") ? mime : `image/${about.format ?? "png"}`;
    return { kind: "image", url: `data:${imageType};base64,${payload.replaceAll("-", "+").replaceAll("_", "/")}` };
  }
  const medium = /^(audio|video)/.exec(mime ?? named)?.[1];
  const facts = [
    firstText(about.title, about.filename, about.name),
    mime ?? firstText(about.format),
    url?.startsWith("data:") ? undefined : url,
    firstText(about.file_id, about.fileId),
  ];
  return {
    kind: "attachment",
    noun: isImage ? "Image" : medium === "audio" ? "Audio" : medium === "video" ? "Video" : "Document",
    facts: facts.filter((fact) => fact !== undefined),
    text: about.type === "text" ? payload : firstText(about.text, about.transcript),
  };
}
