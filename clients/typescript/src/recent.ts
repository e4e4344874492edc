/** Keeps the values that were set last. */
export class Recent<T> extends Map<string, T> {
  constructor(readonly most: number) {
    super();
  }

  override set(key: string, value: T): this {
    this.delete(key);
    if (this.size >= this.most) this.delete(this.keys().next().value as string);
    return super.set(key, value);
  }
}
