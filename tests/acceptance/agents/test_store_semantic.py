"""Search by meaning, through an embeddings endpoint that comes and goes."""

import contextlib

import pytest

from harness import call, wait_for
from harness.agents import Embeddings, Store, body

TEXTS = {"a": "Owns a beagle", "b": "Likes espresso", "c": "Hates the ferry"}


def config(endpoint, model="small"):
    embeddings = {"url": f"{endpoint.url}/v1", "model": model, "api_key": "embedding-secret"}
    return {"store": {"embeddings": embeddings}, "toolkits": {"memory": {"kind": "memory"}}}


@pytest.fixture
def endpoint():
    with contextlib.closing(Embeddings()) as endpoint:
        yield endpoint


@pytest.fixture
def server(serve, database, endpoint):
    return serve(config(endpoint), database=database)


@pytest.fixture
def store(server):
    return Store(server)


def fill(store):
    for key, text in TEXTS.items():
        store.put(["memories"], key, {"text": text})


def best_matches(store):
    return [store.keys(["memories"], query=query, limit=1)[0] for query in ["dog", "coffee", "travel"]]


def test_items_are_found_by_meaning_and_each_is_embedded_once(store, endpoint):
    fill(store)
    assert best_matches(store) == ["a", "b", "c"]
    assert len(endpoint.requests) == 3 + 3
    for request in endpoint.requests:
        assert (request["path"], request["body"]["model"]) == ("/v1/embeddings", "small")
        assert request["headers"]["Authorization"] == "Bearer embedding-secret"
    found = store.search(["memories"], query="dog dog coffee")
    assert "warning" not in found
    assert [item["score"] for item in found["items"]] == pytest.approx([0.89, 0.45, 0], abs=0.02)


def test_namespaces_filters_rewrites_and_expiry_all_hold(store):
    store.put(["u10"], "elsewhere", {"text": "dog", "year": 2030})
    store.put(["u1"], "old", {"text": "dog", "year": 2020})
    store.put(["u1"], "expired", {"text": "dog", "year": 2030}, ttl="1ms")
    store.put(["u1"], "rewritten", {"text": "dog", "year": 2030})
    store.put(["u1"], "rewritten", {"text": "train", "year": 2030})
    store.put(["u1", "pets"], "wanted", {"text": "puppy latte", "year": 2030})
    wait_for(lambda: store.get(["u1"], "expired").status_code == 404)
    assert store.keys(["u1"], query="pet", filter={"year": {"$gt": 2025}}) == ["wanted", "rewritten"]


@pytest.mark.parametrize("failure", ["closed", 500, 401])
def test_while_the_endpoint_is_down_no_item_is_lost_and_search_says_so(server, store, endpoint, failure):
    if failure == "closed":
        endpoint.close()
    else:
        endpoint.status = failure
    fill(store)
    assert body(store.get(["memories"], "a"))["value"] == {"text": TEXTS["a"]}
    by_words = store.search(["memories"], query="beagle")
    assert [item["key"] for item in by_words["items"]] == ["a"]
    assert "embeddings" in by_words["warning"]
    assert by_words["warning"] in server.run(call("recall", query="dog"))["content"]

    server.kill()
    endpoint.status = 200
    if failure == "closed":
        endpoint.start()
    server.start()
    assert best_matches(store) == ["a", "b", "c"]
    assert "warning" not in store.search(["memories"], query="dog")
    assert "embedding-secret" not in server.log


def test_a_search_says_so_while_it_misses_an_item_that_has_no_embedding_yet(store, endpoint):
    endpoint.status, endpoint.failing_on = 503, "beagle"
    fill(store)
    assert "missed" in store.search(["memories"], query="dog")["warning"]
    endpoint.status = 200
    found = store.search(["memories"], query="dog")
    assert found["items"][0]["key"] == "a" and "warning" not in found


def test_one_text_that_the_endpoint_refuses_does_not_hold_up_the_rest(store, endpoint):
    endpoint.status = 503
    store.put(["memories"], "refused", {"text": "unspeakable"})
    fill(store)
    endpoint.status, endpoint.failing_on = 400, "unspeakable"
    assert best_matches(store) == ["a", "b", "c"]
    assert "refused" in store.keys(["memories"])


def test_items_from_before_embeddings_or_from_another_model_are_embedded_again(serve, database, endpoint):
    server = serve({"tools": {}}, database=database)
    store = Store(server)
    fill(store)
    for model in ["small", "large"]:
        server.kill()
        # Vectors of the two models cannot be compared, because their dimensions mean other things.
        endpoint.TOPICS = endpoint.TOPICS[::-1]
        server.write_config(config(endpoint, model))
        server.start()
        assert best_matches(store) == ["a", "b", "c"]
