/** Ending a batch's waits with what this program has: its client tools, a way to ask a person, and a model. */

import { Batches, news } from "./batches.js";
import { APIError } from "./errors.js";
import type { Http } from "./http.js";
import { isLogin, Logins, needsNobody } from "./logins.js";
import { Recent } from "./recent.js";
import type { Answer, Answering, Batch, Decision, Pending, RequestOptions } from "./types.js";

const UNSEEN = "The client's function was interrupted, and may have taken effect. Check before you repeat it.";

/** By the id of its wait, what came of each client tool that ran here, until the server has that. */
const unsent = new Recent<Promise<Answer>>(10_000);

export interface Means extends Answering, RequestOptions {
  context?: Record<string, unknown> | null;
  /** Gives its last batch, or nothing if its thread has been deleted. */
  runSubagent?: (thread: string, attendant: Attendant) => Promise<Batch | undefined>;
  /** What it has no means to end, it waits for someone else to. */
  isPatient?: boolean;
}

/** A stream gives a failed batch where `execute` gets 424. */
export function unlessFailed(batch: Batch): Batch {
  if (batch.status !== "failed") return batch;
  const { id, calls, messages } = batch;
  const detail = calls.flatMap(({ name, error }) => (error ? [`\`${name}\` failed: ${error.message}`] : [])).join("\n");
  throw new APIError(424, { status: 424, code: "tool_failed", detail, batch_id: id, calls, messages });
}

async function runClientTool(run: (args: unknown) => unknown, { id, args }: Pending): Promise<Answer> {
  let hasRun = false;
  try {
    const result = (await run(args)) ?? null;
    hasRun = true;
    return { id, result: JSON.parse(JSON.stringify(result, plain)) as unknown };
  } catch (error) {
    const { message, name } = Object(error) as Partial<Error>;
    const reason = [message, name].find(Boolean) ?? (typeof error === "string" ? error : JSON.stringify(error ?? null));
    return { id, error: hasRun ? `The function ran, but its result cannot be sent: ${reason}` : reason };
  }
}

function plain(_key: string, value: unknown): unknown {
  return value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;
}

function decisionOf({ id }: Pending, said: unknown): Decision {
  if (typeof said === "boolean") return { id, type: said ? "approve" : "reject" };
  if (typeof said === "object" && said) return { ...(said as Decision), id };
  throw new TypeError("For an approval, `ask` must give true, false or a decision.");
}

export class Attendant {
  readonly batches: Batches;
  readonly secrets: Record<string, unknown>;
  readonly #logins: Logins;
  #lastAsked: Promise<unknown> = Promise.resolve();

  constructor(
    readonly http: Http,
    readonly means: Means,
  ) {
    this.batches = new Batches(http);
    this.#logins = new Logins(means.onAuthorization);
    const isSecret = ([key]: [string, unknown]) => means.secretContext?.includes(key);
    this.secrets = Object.fromEntries(Object.entries(means.context ?? {}).filter(isSecret));
  }

  /** The batch once it has ended, or else the one that waits for the caller, which may be a subagent's. */
  async attend(batch: Batch, until: (batch: Batch) => boolean = () => false): Promise<Batch> {
    const { clientTools = {}, ask, runSubagent, isPatient, signal } = this.means;
    while (batch.status === "waiting" || batch.status === "running") {
      const { id, pending = [] } = batch;
      const runnable = pending.filter(({ kind, name }) => kind === "client" && Object.hasOwn(clientTools, name));
      const asked = pending.find(({ kind }) => kind === "approval" || kind === "input");
      const children = pending.flatMap(({ thread }) => thread ?? []);
      await this.#logins.showNew(batch);
      if (batch.status === "running") batch = await this.batches.wait(id, { signal });
      else if (until(batch)) return batch;
      else if (runnable.length > 0) batch = await this.#runClientTools(id, runnable);
      else if (ask && asked) batch = await this.#reply(id, asked, await this.#inTurn(() => ask(asked)));
      else if (runSubagent && children.length > 0) {
        const ends = (await all(children.map((thread) => runSubagent(thread, this)))).filter(isWaiting);
        const stopped = ends.find(needsCaller) ?? ends[0];
        batch = await (stopped ? this.batches.get(id, { signal }) : news(this.http, batch, signal));
        const now = batch.pending ?? [];
        if (stopped && isWaiting(batch) && now.every((each) => pending.some((old) => old.id === each.id))) {
          return needsCaller(batch) ? batch : stopped;
        }
      } else if (this.#logins.areAwaited(batch) || isPatient) batch = await this.#leaveToOthers(batch);
      else return batch;
    }
    return unlessFailed(batch);
  }

  /** Subagents run at once, and a person takes one question at a time. */
  #inTurn(ask: () => unknown): Promise<unknown> {
    const said = this.#lastAsked.then(ask);
    this.#lastAsked = said.catch(() => undefined);
    return said;
  }

  #reply(batch: string, pending: Pending, said: unknown): Promise<Batch> {
    const context = this.secrets;
    return pending.kind === "approval"
      ? this.batches.decide(batch, { decisions: [decisionOf(pending, said)], context }, this.means)
      : this.batches.answer(batch, { answers: [{ id: pending.id, result: said ?? null }], context }, this.means);
  }

  async #runClientTools(id: string, calls: Pending[]): Promise<Batch> {
    const answers: Answer[] = [];
    for (const pending of calls) {
      const run = this.means.clientTools?.[pending.name] as (args: unknown) => unknown;
      const answer = unsent.get(pending.id) ?? runClientTool(run, pending);
      unsent.set(pending.id, answer);
      answers.push(await answer);
    }
    const batch = await this.#send(id, answers);
    // What is kept from here on only stops a second run, by someone who saw the same `pending`.
    for (const { id } of answers) unsent.set(id, Promise.resolve({ id, error: UNSEEN }));
    return batch;
  }

  /** A result that the server refuses becomes that call's error, or the batch would wait for ever. */
  async #send(batch: string, answers: Answer[]): Promise<Batch> {
    try {
      return await this.batches.answer(batch, { answers, context: this.secrets }, this.means);
    } catch (refused) {
      const [first, ...rest] = answers;
      const isRefusal = refused instanceof APIError && ["invalid_request", "too_large"].includes(refused.code);
      if (!isRefusal || !first || answers.every((answer) => "error" in answer)) throw refused;
      const error = `The client's function ran, and its result was refused: ${refused.problem.detail ?? ""}`;
      if (rest.length === 0) return this.#send(batch, [{ id: first.id, error }]);
      await this.#send(batch, [first]);
      return this.#send(batch, rest);
    }
  }

  #leaveToOthers(batch: Batch): Promise<Batch> {
    if (this.#logins.areUnseen(batch)) {
      // Without the link, which whoever reads the log could use.
      console.warn(
        `The batch ${batch.id} waits for its user to log in. Give \`onAuthorization\` to show them the link.`,
      );
    }
    for (const { name, kind } of (batch.pending ?? []).filter((each) => !needsNobody(each) && !isLogin(each))) {
      console.warn(
        `\`${name}\` waits in the batch ${batch.id}, as a \`${kind}\` that this program was given no way to end.`,
      );
    }
    return news(this.http, batch, this.means.signal);
  }
}

const needsCaller = (batch?: Batch) => batch?.pending?.some((each) => !needsNobody(each) && !each.thread);
const isWaiting = (batch?: Batch) => batch?.status === "waiting";

/** Unlike `Promise.all`, it leaves nothing running behind a failure. */
async function all<T>(work: Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
