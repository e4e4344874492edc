/** The lines of JSON that the server and a host exchange. As in scripts, an integer beyond 2^53 is a `BigInt`. */

export interface Asked {
  tool: string;
  args: unknown;
  call_id: string;
  thread_id: string | null;
  context: Record<string, unknown>;
  state?: Record<string, unknown>;
  stub?: boolean;
  durable?: boolean;
}

export interface Reply {
  number: number;
  value?: unknown;
  error?: { code: string; type: string; message: string; retryable: boolean };
}

export type Id = number | string;

export interface Frame {
  id: Id;
  describe?: { only?: string[]; sources?: unknown };
  call?: Asked;
  reply?: Reply;
  cancel?: object;
  listening?: { url: string };
  failed?: { message: string };
  running?: { name: string; args: Record<string, unknown> };
}

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
// No text of a user's can begin with it.
const BIG = `bigint${Math.random().toString(36).slice(2)}:`;

export function fromLine(line: string): Frame {
  if (!/\d{16}/.test(line)) return JSON.parse(line) as Frame;
  const isBig = (token: string) => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));
  const marked = line.replace(STRING_OR_NUMBER, (token) => (isBig(token) ? `"${BIG}${token}"` : token));
  return JSON.parse(marked, (_, value: unknown) =>
    typeof value === "string" && value.startsWith(BIG) ? BigInt(value.slice(BIG.length)) : value,
  ) as Frame;
}

/** JSON would throw for the first, and make an empty object of the rest. */
function simplified(value: unknown): unknown {
  if (typeof value === "bigint") return BIG + String(value);
  if (value instanceof Map) return Object.fromEntries(value as Map<string, unknown>);
  if (value instanceof Set) return [...(value as Set<unknown>)];
  return value instanceof Error ? { name: value.name, message: value.message } : value;
}

export function toLine(id: Id, frame: object): string {
  const text = JSON.stringify({ id, ...frame }, (_, value: unknown) => simplified(value));
  return `${text.includes(BIG) ? text.replace(new RegExp(`"${BIG}(-?\\d+)"`, "g"), "$1") : text}\n`;
}
