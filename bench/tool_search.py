"""How often a search puts the right tool among its first five, and how long one takes over 10,000 tools.

    python bench/tool_search.py DATA.json [--embeddings]

The file is `{"tools": {name: description}, "queries": [[query, name]]}`. `--embeddings` also ranks with
all-MiniLM-L6-v2, and needs `bench/requirements-embeddings.txt`. The 10,000 tools are made of the file's
descriptions, two to a tool, so that each query's words match many of them.
"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from serving import Served, serving
from store_embeddings import endpoint, minilm

MANY = 10_000
Queries = list[tuple[str, str]]


def tool_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def config(descriptions: dict[str, str], **sections: Any) -> str:
    tools = {
        tool_name(name): {"description": text.replace("$", "$$"), "content": "ok"}
        for name, text in descriptions.items()
    }
    return json.dumps({"tools": tools, **sections}, ensure_ascii=False)


def search(server: Served, query: str) -> tuple[list[str], float]:
    """The names, and the milliseconds that it took."""
    started = time.perf_counter()
    server.connection.request("POST", "/v1/tool-search", json.dumps({"query": query, "limit": 5}).encode())
    answer, took = server.connection.getresponse().read(), time.perf_counter() - started
    return [tool["name"] for tool in json.loads(answer)["tools"]], took * 1000


def measure(binary: Path, settings: str, queries: Queries, warm_up: float = 0) -> tuple[float, list[float]]:
    """The share of queries whose tool was found, and each one's time."""
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(binary, Path(folder), settings, f"sqlite://{folder}/db") as server,
    ):
        # The first search builds the index, and starts to embed the definitions.
        search(server, "first")
        time.sleep(warm_up)
        results = [(search(server, query), tool_name(name)) for query, name in queries]
    return statistics.mean(name in found for (found, _), name in results), [took for (_, took), _ in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--binary", type=Path, default=Path("target/dist/toolyard"))
    parser.add_argument("--embeddings", action="store_true")
    options = parser.parse_args()
    data = json.loads(options.data.read_text(encoding="utf-8"))
    tools, queries = data["tools"], data["queries"]

    print(f"By words: {measure(options.binary, config(tools), queries)[0]:.1%} in the first five")
    if options.embeddings:
        with endpoint(minilm()) as url:
            settings = config(tools, store={"embeddings": {"url": url, "model": "minilm"}})
            print(f"With meaning: {measure(options.binary, settings, queries, warm_up=10)[0]:.1%}")

    chance, names = random.Random(0), list(tools)
    pairs = (chance.sample(names, 2) for _ in range(MANY))
    many = {f"{one[:50]}_{number}": f"{tools[one]} {tools[two]}" for number, (one, two) in enumerate(pairs)}
    cuts = statistics.quantiles(measure(options.binary, config(many), queries)[1], n=100)
    print(f"Over {MANY:,} tools: p50 {cuts[49]:.2f} ms, p99 {cuts[98]:.2f} ms")


if __name__ == "__main__":
    main()
