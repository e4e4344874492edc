/** Calls that wait for their user to log in, at a link that only the application can show. */

import type { Batch, OnAuthorization, Pending } from "./types.js";

export const needsNobody = ({ kind }: Pending) => kind === "callback" || kind === "timer";
export const isLogin = ({ kind }: Pending) => kind === "authorization";

export class Logins {
  readonly #show: OnAuthorization | undefined;
  readonly #shown = new Set<string>();

  constructor(show?: OnAuthorization) {
    this.#show = show;
  }

  /** Each call has a link of its own, but one login serves all those that wait for a source. */
  async showNew({ pending = [] }: Batch): Promise<void> {
    const logins = pending.filter(isLogin);
    for (const login of logins) {
      if (logins.some(({ id, source }) => source === login.source && this.#shown.has(id))) continue;
      this.#shown.add(login.id);
      await this.#show?.(login);
    }
  }

  areUnseen({ pending = [] }: Batch): boolean {
    return !this.#show && pending.some(isLogin);
  }

  /** Whether the user has a link, and nothing else in the batch needs the caller. */
  areAwaited({ pending = [] }: Batch): boolean {
    return !!this.#show && pending.some(isLogin) && pending.every((each) => isLogin(each) || needsNobody(each));
  }
}
