/** Requests that fail throw these. A call that fails does not: it is a result for the model. */

import type { Batch, Problem } from "./types.js";

export class ToolyardError extends Error {
  override name = "ToolyardError";
  /** Sending the same batch with this key later is safe, whatever became of this attempt. */
  idempotencyKey?: string;
}

/** No whole answer arrived. The request may have been carried out. */
export class ConnectionFailed extends ToolyardError {
  override name = "ConnectionFailed";

  constructor(cause: unknown, url?: string) {
    // Node says only "fetch failed", and keeps the reason one level down.
    const reason = cause instanceof Error && cause.cause instanceof Error ? cause.cause.message : "";
    super(`No answer from Toolyard${url ? ` at ${url}` : ""} (${String(cause)}${reason && `: ${reason}`})`, { cause });
  }
}

/** The server refused the request. With `tool_failed`, `problem` has the batch's calls and messages. */
export class APIError extends ToolyardError {
  override name = "APIError";
  /** `http_error` when the answer is not Toolyard's own, as from a proxy. */
  readonly code: Problem["code"] | "http_error";

  constructor(
    readonly status: number,
    readonly problem: Partial<Problem>,
    readonly retryAfterSeconds = 0,
  ) {
    super(`${status} ${problem.code ?? "http_error"}: ${problem.detail ?? ""}`);
    this.code = problem.code ?? "http_error";
  }
}

/** `local` could not start its server. For a mistake in the config, these are the server's words. */
export class StartFailed extends ToolyardError {
  override name = "StartFailed";
}

/** A single call has no result yet, because it waits in `batch`: for a decision, a login or the like. */
export class ApprovalRequired extends ToolyardError {
  override name = "ApprovalRequired";

  constructor(readonly batch: Batch) {
    const isLogin = batch.pending?.some(({ kind }) => kind === "authorization");
    const awaited = isLogin ? "its user to log in, at the link in" : "a decision on";
    super(`The call waits for ${awaited} the batch ${batch.id}.`);
  }
}
