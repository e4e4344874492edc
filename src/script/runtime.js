// What a script sees of Toolyard: `rt`, `ToolError` and `console`. Returns the worker's entry points.
(function install(host, lockDown) {
  "use strict";
  const { defineProperty, freeze, getOwnPropertyDescriptor, getPrototypeOf, isExtensible } = Object;
  const { parse, stringify } = JSON;
  const { ownKeys } = Reflect;

  // An integer that a double would round arrives as a BigInt, and a BigInt leaves as its digits.
  const LONG_NUMBER = /\d{16}/;
  const keepExact = (_key, value, { source }) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  const decode = (text, hasLongNumber = LONG_NUMBER.test(text)) => (hasLongNumber ? parse(text, keepExact) : parse(text));
  defineProperty(BigInt.prototype, "toJSON", {
    value() {
      const fits = this >= -(2n ** 63n) && this < 2n ** 64n;
      return fits ? JSON.rawJSON(String(this)) : String(this);
    },
  });

  // The clock and chance come from the host, which records them so that a call can be replayed.
  const NativeDate = Date;
  const now = () => host.now();
  globalThis.Date = function Date(...args) {
    if (!new.target) return String(new NativeDate(now()));
    return Reflect.construct(NativeDate, args.length > 0 ? args : [now()], new.target);
  };
  Object.assign(globalThis.Date, { prototype: NativeDate.prototype, now, parse: NativeDate.parse, UTC: NativeDate.UTC });
  NativeDate.prototype.constructor = globalThis.Date;
  defineProperty(globalThis, "performance", { value: { now }, configurable: true });
  Math.random = () => host.random();

  class ToolError extends Error {
    constructor(message, { type = "ToolError", retryable, code, retry_after_ms } = {}) {
      super(message);
      Object.assign(this, { name: type, type, retryable, code, retry_after_ms });
    }
  }

  class Result {
    constructor(fields) {
      Object.assign(this, fields);
    }
  }

  const calls = new Map();
  let current;

  function ask(request) {
    return new Promise((resolve, reject) => {
      current.waiting ??= new Map();
      current.waiting.set(host.request(stringify(request)), { resolve, reject });
    });
  }
  const wait = (request) => ask({ wait: request });
  const tell = (request) => void host.request(stringify(request));

  function deepFreeze(value) {
    if (Object(value) === value) Object.values(freeze(value)).forEach(deepFreeze);
    return value;
  }

  // Plain functions, so that `const { call } = rt` works.
  const services = {
    result: (fields) => new Result(Object(fields) === fields ? fields : { content: fields }),
    call: (name, args) => ask({ call: { name, args: args ?? {} } }),
    messages: ({ last } = {}) => ask({ messages: { last } }),
    async sleep(millis) {
      if (typeof millis === "string" && Number.isNaN(Number(millis))) throw new TypeError("`rt.sleep` takes milliseconds.");
      await wait({ sleep: Math.min(Number(millis) || 0, Number.MAX_SAFE_INTEGER) });
    },
    ask: (question) => wait({ ask: typeof question === "string" ? { message: question } : (question ?? {}) }),
    callback: (options) => wait({ callback: options ?? {} }).then(({ url, id }) => ({ url, result: wait({ posted: id }) })),
    emit: (progress) => tell({ emit: progress ?? null }),
    store: {
      get: (namespace, key) => ask({ store: { get: { namespace, key } } }),
      put: (namespace, key, value, options) => ask({ store: { put: { ...options, namespace, key, value } } }),
      delete: (namespace, key) => ask({ store: { delete: { namespace, key } } }),
      search: (namespace, options) =>
        ask({ store: { search: { ...options, namespace } } }).then(({ items, warning }) =>
          warning ? Object.assign(items, { warning }) : items,
        ),
    },
  };

  // A batch's calls share its state, which is frozen. Each channel is parsed when it is first read.
  const states = new Map();
  function stateOf(id) {
    if (states.has(id)) return states.get(id);
    const state = {};
    (id === null ? [] : host.channelNames(id)).forEach((name, index) => {
      let read;
      const get = () => (read ??= [deepFreeze(decode(host.channel(id, index)))])[0];
      defineProperty(state, name, { get: freeze(get), enumerable: true });
    });
    states.set(id, freeze(state));
    return state;
  }

  class Runtime {
    #data;
    constructor(data) {
      this.#data = data;
    }
    get callId() {
      return this.#data[1];
    }
    get threadId() {
      return this.#data[2];
    }
    get context() {
      return deepFreeze(this.#data[3]);
    }
    get state() {
      return stateOf(this.#data[4]);
    }
    get tools() {
      return deepFreeze(this.#data[5]);
    }
  }
  Object.assign(Runtime.prototype, services);

  function clone(value, seen) {
    if (typeof value === "function") throw new TypeError("a function cannot be cloned");
    if (Object(value) !== value) return value;
    if (seen.has(value)) return seen.get(value);
    if (value instanceof NativeDate || value instanceof RegExp || ArrayBuffer.isView(value)) {
      return new value.constructor(value);
    }
    const Container = [Array, Map, Set].find((kind) => value instanceof kind) ?? Object;
    const copy = new Container();
    seen.set(value, copy);
    if (Container === Map) value.forEach((item, key) => copy.set(clone(key, seen), clone(item, seen)));
    if (Container === Set) value.forEach((item) => copy.add(clone(item, seen)));
    for (const [key, item] of Object.entries(value)) {
      defineProperty(copy, key, { value: clone(item, seen), writable: true, enumerable: true, configurable: true });
    }
    return copy;
  }

  const show = (value) => (typeof value === "string" || value instanceof Error ? String(value) : stringify(value));
  function log(...values) {
    if (current.print) current.print(values.map((value) => showFully(value) ?? "undefined").join(" "));
    else tell({ log: values.map(show).join(" ") });
  }
  Object.assign(globalThis, {
    ToolError,
    console: { log, debug: log, info: log, warn: log, error: log, table: log, dir: log },
    structuredClone: (value) => clone(value, new Map()),
  });

  function members(_key, value) {
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Error) return { ...value, message: value.message };
    return value instanceof Promise ? "[a promise that was not awaited]" : value;
  }
  const showFully = (value) => (Object(value) !== value || value instanceof Error ? show(value) : stringify(value, members));

  // Each name is a tool: the server knows which are on offer, and can suggest the nearest.
  function toolsFor(mostCalls, blame, open) {
    let made = 0;
    const tool = (name) => async (args) => {
      const { stack } = new Error();
      try {
        if (++made > mostCalls) throw new ToolError(`The code may make at most ${mostCalls} calls.`, { code: "call_limit" });
        if (args != null && (typeof args !== "object" || Array.isArray(args))) throw new TypeError("A tool takes one object of arguments.");
        const answer = services.call(name, args);
        open.add(answer);
        return await answer.finally(() => open.delete(answer));
      } catch (error) {
        blame.set(error, stack);
        throw error;
      }
    };
    return new Proxy(freeze({ __proto__: null }), {
      get: (_, name) => (typeof name === "string" && name !== "then" && name !== "toJSON" ? tool(name) : undefined),
    });
  }

  // Models write `main()` and `forEach(async ...)` with no `await`, and mean all of it to run.
  async function finishUnawaited(open) {
    const TURNS_TO_GO_ON = 64;
    for (;;) {
      for (let turn = 0; turn < TURNS_TO_GO_ON; turn++) await null;
      if (open.size === 0) return;
      const failed = (await Promise.allSettled(open)).filter(({ status }) => status === "rejected");
      for (const { reason } of failed) log(`[A call that was not awaited failed: ${reason.message}]`);
    }
  }

  // A model's code gets `tools` and nothing else. What it logs is for the model.
  async function runCode({ code, mostCalls, mostPrinted }) {
    const [blame, open] = [new WeakMap(), new Set()];
    let [printed, run] = [""];
    current.print = (line) => {
      if (printed.length < mostPrinted) printed += `${line.slice(0, mostPrinted).toWellFormed()}\n`;
    };
    try {
      run = host.compile(code);
      const value = await run(toolsFor(mostCalls, blame, open));
      await finishUnawaited(open);
      const returned = stringify(value, members);
      return { printed, returned };
    } catch (thrown) {
      const error = describe(thrown);
      const line = /\bcode:(\d+)/.exec(blame.get(thrown) ?? thrown?.stack)?.[1];
      if (!run) error.type = "SyntaxError";
      const kind = thrown instanceof ToolError ? "" : `${error.type}: `;
      error.message = `${kind}${line && !error.message.startsWith("Line ") ? `Line ${line}: ` : ""}${error.message}`;
      return { printed, error };
    }
  }

  const next = (request) => ask({ next: request ?? null });
  const builtins = lockDown([Result, Runtime, next]);
  const fixedGlobals = ownKeys(globalThis).length;

  const [VALUE, RICH, ERROR] = [0, 1, 2];
  function finish(kind, answer) {
    calls.delete(current.id);
    current.finished = true;
    host.finish(kind, answer);
  }

  function describe(error) {
    if (!(error instanceof Error)) return { type: "Error", message: show(error) ?? "undefined" };
    const described = { type: String(error.name), message: String(error.message || error.name) };
    if (!(error instanceof ToolError)) return described;
    const { retryable, code, retry_after_ms } = error;
    return { ...described, retryable, code, retry_after_ms };
  }

  function fail(error) {
    try {
      finish(ERROR, stringify(describe(error)));
    } catch {
      finish(ERROR, '{"message":"The script threw a value that cannot be shown."}');
    }
  }

  function succeed(value) {
    try {
      finish(value instanceof Result ? RICH : VALUE, stringify(value) ?? "null");
    } catch (error) {
      fail(error);
    }
  }

  function enter(call) {
    current = call;
    for (const [name, descriptor] of call.globals ?? []) defineProperty(globalThis, name, descriptor);
  }

  return {
    runCode,

    start(id, script, input, hasLongNumber) {
      calls.set(id, (current = { id }));
      if (input === undefined) return finish(VALUE, "null");
      const data = decode(input, hasLongNumber);
      const rt = new Runtime(data);
      freeze(script);
      (script.length === 3 ? script(data[0], next, rt) : script(data[0], rt)).then(succeed, fail);
    },

    syntaxError(id, error) {
      current = { id };
      const line = /script:(\d+)/.exec(error?.stack)?.[1];
      fail(new SyntaxError(line ? `${error.message}, on its line ${line}` : String(error?.message)));
    },

    reply(id, request, answer) {
      enter(calls.get(id));
      const waiter = current.waiting?.get(request);
      if (!waiter) return;
      current.waiting.delete(request);
      const { value, error } = decode(answer);
      if (error) waiter.reject(new ToolError(error.message, error));
      else waiter.resolve(value);
    },

    forget: (id) => void calls.delete(id),
    dropState: (id) => void states.delete(id),

    // Puts away the globals that the call made, and says whether the context is as it was.
    endSlice() {
      const names = ownKeys(globalThis);
      let intact = isExtensible(globalThis) && getPrototypeOf(globalThis) === builtins;
      current.globals = undefined;
      if (names.length > fixedGlobals) {
        const made = names.map((name) => [name, getOwnPropertyDescriptor(globalThis, name)]);
        current.globals = made.filter(([name]) => Reflect.deleteProperty(globalThis, name));
        intact &&= ownKeys(globalThis).length === fixedGlobals;
      }
      if (!intact && !current.finished) fail(new TypeError("A script cannot seal the global object."));
      current = undefined;
      return intact;
    },
  };
});
