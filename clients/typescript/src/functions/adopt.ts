/** Whatever a user hands over as tools, in the one form that a host runs. */

import { fromAiTool, isAiTool, lastOf } from "./ai-tool.js";
import { type Declared, DefinitionError, kindOf, type Runtime } from "./declare.js";
import { readInput } from "./schemas.js";

/** A list of `tool()`s, or a record by name of those and of the AI SDK's. */
export type ToolList = readonly object[] | Readonly<Record<string, object>>;

export type Body = (args: unknown, rt: Runtime) => unknown;

export interface Adopted {
  name: string;
  body: Body;
  /** Its entry in the answer to `describe`. */
  described: object;
  /** Changes with its code, so that a durable call does not go on in other code than it began in. */
  version: string;
}

export const isTool = (thing: unknown) => kindOf(thing) === "tool" || isAiTool(thing);

export function nameOf(thing: unknown, key: string | undefined): string | undefined {
  return (typeof thing === "object" ? (thing as { name?: string } | null)?.name : undefined) ?? key;
}

export async function adopt(thing: unknown, key?: string): Promise<Adopted> {
  const name = nameOf(thing, key);
  if (name === undefined) {
    throw new DefinitionError("A tool has no name. Give it `name`, or pass the tools as a record by name.");
  }
  const refusal = (reason: string) => new DefinitionError(`The function \`${name}\` cannot be a tool: ${reason}.`);
  const declared = (isAiTool(thing) ? fromAiTool(thing, name) : thing) as Partial<Declared> | null;
  if (typeof declared?.run !== "function") {
    throw refusal("its types are gone when it runs. Declare it with `tool({description, input, run})`");
  }
  const { description, input, run, ...options } = declared;
  if (typeof description !== "string" || !description.trim()) {
    throw refusal("it has no `description` to tell the model what it does. Add one");
  }
  const reader = await readInput(input).catch((error: unknown) => {
    throw refusal(`its input has no JSON Schema: ${(error as Error).message}`);
  });
  delete options.name;
  // Only a function with a second parameter can reach the state. A `...rest` counts as none.
  const reads_state = !isAiTool(thing) && (run.length !== 1 || /^[^)]*(\.\.\.|=(?!>))/.test(String(run)));
  return {
    name,
    body: async (args, rt) => lastOf(await run.call(declared, await reader.parse(args), rt), rt),
    version: String(isAiTool(thing) ? (thing as { execute: unknown }).execute : run),
    described: { name, description, input_schema: reader.schema, options, reads_state },
  };
}

export function byName(tools: Adopted[]): Map<string, Adopted> {
  const named = new Map<string, Adopted>();
  for (const tool of tools) {
    if (named.has(tool.name)) {
      throw new DefinitionError(`Two functions are named \`${tool.name}\`. Give one of them another \`name\`.`);
    }
    named.set(tool.name, tool);
  }
  return named;
}

export async function adoptAll(tools: ToolList): Promise<Map<string, Adopted>> {
  if (isTool(tools)) throw new DefinitionError("The tools are a list: put the one tool in brackets.");
  const entries = Object.entries(tools).map(([key, thing]) => adopt(thing, Array.isArray(tools) ? undefined : key));
  return byName(await Promise.all(entries));
}

export const describe = (tools: Map<string, Adopted>) => [...tools.values()].map((tool) => tool.described);
