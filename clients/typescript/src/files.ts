import { type Http, path } from "./http.js";
import type { RequestOptions, Schemas } from "./types.js";

/** One thread's view of a files source. */
export class Files {
  readonly #http: Http;
  readonly #path: (file: string) => string;

  constructor(http: Http, thread: string, source: string) {
    this.#http = http;
    this.#path = (file) => path("threads", thread, "files", source, ...file.split("/").filter(Boolean));
  }

  list(folder = "/"): AsyncGenerator<Schemas["ListedFile"], void> {
    return this.#http.pages({ method: "GET", path: this.#path(folder) }, "entries");
  }

  /** The response, to be read as text, as bytes or as a stream. */
  async read(file: string, { signal }: RequestOptions = {}): Promise<Response> {
    const response = await this.#http.send({ method: "GET", path: this.#path(file), signal }, (whole) => whole);
    if (response.headers.has("Content-Disposition")) return response;
    await response.body?.cancel();
    throw new TypeError(`"${file}" is a folder.`);
  }

  /** A `Blob` from `fs.openAsBlob` is read from disk as it is sent. */
  write(file: string, data: string | Uint8Array | Blob, { signal }: RequestOptions = {}): Promise<Schemas["FileRef"]> {
    return this.#http.json({ method: "PUT", path: this.#path(file), body: data as BodyInit, signal });
  }

  delete(file: string): Promise<void> {
    return this.#http.delete({ path: this.#path(file) });
  }
}
