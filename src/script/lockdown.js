// Freezes everything that calls share, so that none can leave anything behind for another.
// Returns the object that now holds the built-in globals; `globalThis` inherits from it and is empty.
(function lockDown(extraRoots) {
  "use strict";
  const { defineProperty, freeze, getOwnPropertyDescriptor, getPrototypeOf } = Object;
  const { ownKeys } = Reflect;

  // These would run one call's code during another's turn, block the thread, or read an unrecorded clock.
  for (const name of ["FinalizationRegistry", "WeakRef", "SharedArrayBuffer", "Atomics"]) delete globalThis[name];
  // Their setters write into the engine, where freezing does not reach.
  for (const name of ["stackTraceLimit", "prepareStackTrace"]) {
    defineProperty(Error, name, { value: Error[name], writable: false });
  }

  const builtins = {};
  Object.setPrototypeOf(globalThis, builtins);
  for (const name of ownKeys(globalThis)) {
    const descriptor = getOwnPropertyDescriptor(globalThis, name);
    if (!descriptor.configurable) continue;
    defineProperty(builtins, name, descriptor);
    delete globalThis[name];
  }

  // A frozen prototype makes `this.name = "E"` fail on every object that inherits from it. An accessor
  // whose setter defines the property on the receiver does not.
  const behindAccessors = [];
  function allowOverride(prototype, name) {
    const descriptor = getOwnPropertyDescriptor(prototype, name);
    if (!descriptor?.configurable || !("value" in descriptor)) return;
    const { value, enumerable } = descriptor;
    behindAccessors.push(value);
    const accessors = {
      get: () => value,
      set(replacement) {
        if (this === prototype) throw new TypeError(`built-in objects are read-only: cannot set ${String(name)}`);
        defineProperty(this, name, { value: replacement, writable: true, enumerable: true, configurable: true });
      },
    };
    defineProperty(prototype, name, { ...accessors, enumerable });
  }
  const errors = ownKeys(builtins)
    .map((name) => builtins[name]?.prototype)
    .filter((prototype) => prototype === Error.prototype || prototype instanceof Error);
  for (const prototype of [Object.prototype, Function.prototype, ...errors]) {
    for (const name of ownKeys(prototype)) allowOverride(prototype, name);
  }
  for (const { prototype } of [Array, Map, Set, Date, RegExp, Promise]) {
    for (const name of ["constructor", "toString", "toJSON"]) allowOverride(prototype, name);
  }

  // Some built-ins have no name, and can be reached only through an instance.
  const iterator = () => [][Symbol.iterator]();
  const unnamed = [
    async function () {},
    function* () {},
    async function* () {},
    iterator(),
    iterator().map(Boolean),
    Iterator.from({ next() {} }),
    Iterator.concat?.(),
    Iterator.zip?.([]),
    ""[Symbol.iterator](),
    "".matchAll(/(?:)/g),
    new Map().entries(),
    new Set().values(),
  ];
  const seen = new Set([globalThis]);
  const queue = [builtins, ...unnamed, ...behindAccessors, ...extraRoots];
  while (queue.length > 0) {
    const value = queue.pop();
    if (Object(value) !== value || seen.has(value)) continue;
    seen.add(freeze(value));
    queue.push(getPrototypeOf(value));
    for (const name of ownKeys(value)) {
      const { value: member, get, set } = getOwnPropertyDescriptor(value, name);
      queue.push(member, get, set);
    }
  }
  return builtins;
});
