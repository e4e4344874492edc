"""OpenAI-compatible embeddings on loopback: from a real small model, or synthetic."""

import contextlib
import importlib
import json
import random
import threading
import zlib
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "Xenova/all-MiniLM-L6-v2"
DIMENSIONS = 384

# From a text to its vector, already as JSON.
Embed = Callable[[str], str]


def minilm() -> Embed:
    # Imported here, so that the timing runs and the type checker need none of them.
    hub, numpy, onnxruntime, tokenizers = map(
        importlib.import_module, ["huggingface_hub", "numpy", "onnxruntime", "tokenizers"]
    )
    tokenizer = tokenizers.Tokenizer.from_file(hub.hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hub.hf_hub_download(MODEL, "onnx/model.onnx"))

    def embed(text: str) -> str:
        encoded = tokenizer.encode(text)
        ids = numpy.array([encoded.ids], dtype="int64")
        mask = numpy.array([encoded.attention_mask], dtype="int64")
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": numpy.zeros_like(ids)}
        tokens = session.run(None, inputs)[0][0]
        return json.dumps(tokens[mask[0] == 1].mean(axis=0).tolist())

    return embed


def synthetic() -> Embed:
    """Vectors of the real size that mean nothing and cost nothing, so that only the search is timed."""
    chance = random.Random(0)
    vectors = [json.dumps([round(chance.gauss(0, 1), 2) for _ in range(DIMENSIONS)]) for _ in range(8192)]
    return lambda text: vectors[zlib.crc32(text.encode()) % len(vectors)]


@contextlib.contextmanager
def endpoint(embed: Embed) -> Iterator[str]:
    """Gives the base URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            data = ",".join(f'{{"index":{n},"embedding":{embed(text)}}}' for n, text in enumerate(texts))
            body = f'{{"data":[{data}]}}'.encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Listener(ThreadingHTTPServer):
        # Items are stored a hundred at once, and the default of 5 would reset some of their connections.
        request_queue_size = 256

    with Listener(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
