"""The store's routes: items, namespaces, filters, expiry and search by words."""

import pytest

from harness import wait_for
from harness.agents import Store, body, new_id, problem

KEYS = {tenant: f"{tenant}-key-0123456789abcdef" for tenant in ["one", "two"]}
CONFIG = {"auth": {"keys": [{"name": tenant, "tenant": tenant, "key": key} for tenant, key in KEYS.items()]}}


@pytest.fixture(scope="module")
def store(serve_module, module_database):
    return Store(serve_module(CONFIG, database=module_database, key=KEYS["one"]))


@pytest.fixture
def root():
    return new_id()


def test_an_item_is_put_read_replaced_and_deleted(store, root):
    first = store.put([root, "a"], "k", {"n": 1, "gone": True})
    assert body(store.get([root, "a"], "k")) == first
    assert first.keys() == {"namespace", "key", "value", "created_at", "updated_at"}

    wait_for(lambda: store.put([root, "a"], "k", {"n": 2})["updated_at"] > first["updated_at"])
    second = body(store.get([root, "a"], "k"))
    assert (second["value"], second["created_at"]) == ({"n": 2}, first["created_at"])

    assert store.delete([root, "a"], "k").status_code == 204
    problem(store.get([root, "a"], "k"), 404, "not_found")
    assert store.keys([root]) == []


def test_values_keys_and_segments_come_back_exactly(store, root):
    namespace, key = [root, "a.b/c,d %_", "ø\0"], "k\0 &=é"
    value = {"z": "nul\0", "a": [2**63 - 1, 0.1, None], "日本": {}}
    store.put(namespace, key, value)
    item = body(store.get(namespace, key))
    assert (item["namespace"], item["key"], list(item["value"].items())) == (
        namespace,
        key,
        list(value.items()),
    )


def test_a_namespace_matches_by_whole_segments(store, root):
    namespaces = [["u1"], ["u1", "notes"], ["u10"], ["u1.notes"], ["u1/notes"], ["u_"], ["U1"]]
    for number, namespace in enumerate(namespaces):
        store.put([root, *namespace], str(number), {"text": "shared"})
    for search in [{}, {"query": "shared"}]:
        assert sorted(store.keys([root, "u1"], **search)) == ["0", "1"]
        assert store.keys([root, "u_"], **search) == ["5"]
        assert store.keys([root, "u"], **search) == store.keys([root, "%"], **search) == []


def test_namespaces_are_listed_by_prefix_suffix_and_depth(store, root):
    a_notes, a_tasks, ab_notes = [root, "a", "notes"], [root, "a", "tasks"], [root, "ab", "notes"]
    for namespace in [ab_notes, a_tasks, a_notes, a_notes]:
        store.put(namespace, new_id(), {})

    def listed(**query):
        return store.namespaces(**query)["namespaces"]

    assert listed(prefix=[root, "a"]) == [a_notes, a_tasks]
    assert listed(prefix=[root], suffix=["notes"]) == [a_notes, ab_notes]
    assert listed(prefix=[root], max_depth=2) == [[root, "a"], [root, "ab"]]
    page = store.namespaces(prefix=[root], limit=2)
    rest = listed(prefix=[root], cursor=page["next_cursor"])
    assert (len(rest), page["namespaces"] + rest) == (1, [a_notes, a_tasks, ab_notes])


@pytest.fixture(scope="module")
def scores(store):
    values = {
        "nine": {"score": 9, "day": "2030-01-09", "owner": {"city": "Oslo"}},
        "ten": {"score": 10, "day": "2030-01-10", "open": True},
        "hundred": {"score": 100.0, "tags": ["a", "b"]},
        "huge": {"score": 2**53 + 1},
        "text": {"score": "10"},
        "none": {},
    }
    for key, value in values.items():
        store.put(["scores"], key, value)
    return ["scores"]


@pytest.mark.parametrize(
    ("wanted", "keys"),
    [
        ({"score": 10}, "ten"),
        ({"score": "10"}, "text"),
        ({"score": {"$eq": 100}}, "hundred"),
        ({"score": {"$ne": 10}}, "nine hundred huge text none"),
        ({"score": {"$gt": 9}}, "ten hundred huge"),
        ({"score": {"$gte": 9.5, "$lt": 100}}, "ten"),
        ({"score": {"$lte": 10}}, "nine ten"),
        ({"score": {"$gt": 2**53}}, "huge"),
        ({"day": {"$gt": "2030-01-09"}}, "ten"),
        ({"score": 9, "open": True}, ""),
        ({"owner": {"city": "Oslo"}}, "nine"),
        ({"owner.city": "Oslo"}, "nine"),
        ({"tags": ["a", "b"]}, "hundred"),
    ],
)
def test_filters_compare_numbers_as_numbers_and_text_as_text(store, scores, wanted, keys):
    assert sorted(store.keys(scores, filter=wanted)) == sorted(keys.split())


@pytest.mark.parametrize("search", [{}, {"query": "note"}])
def test_pages_of_a_filtered_search_hold_each_match_once(store, root, search):
    for number in range(11):
        store.put([root], f"k{number}", {"text": "note", "odd": number % 2 == 1})
    search = search | {"filter": {"odd": True}, "limit": 2}
    pages = [store.search([root], **search)]
    while "next_cursor" in pages[-1]:
        pages.append(store.search([root], **search, cursor=pages[-1]["next_cursor"]))
    assert [len(page["items"]) for page in pages] == [2, 2, 1]
    assert sorted(item["key"] for page in pages for item in page["items"]) == ["k1", "k3", "k5", "k7", "k9"]


def test_without_a_query_the_last_written_comes_first(store, root):
    store.put([root], "rewritten", {})
    written = store.put([root], "other", {})["updated_at"]
    wait_for(lambda: store.put([root], "rewritten", {})["updated_at"] > written)
    assert store.keys([root]) == ["rewritten", "other"]


@pytest.mark.parametrize("ttl", ["200ms", 0.2])
def test_an_expired_item_is_gone_from_every_route(store, root, ttl):
    assert "expires_at" in store.put([root, "brief"], "k", {"text": "milk"}, ttl=ttl)
    store.put([root, "lasting"], "kept", {"text": "milk"}, ttl="1h")
    wait_for(lambda: store.get([root, "brief"], "k").status_code == 404)
    assert store.keys([root]) == store.keys([root], query="milk") == ["kept"]
    assert store.namespaces(prefix=[root])["namespaces"] == [[root, "lasting"]]


def test_writing_again_without_a_ttl_keeps_an_item_for_good(store, root):
    store.put([root], "k", {}, ttl="1h")
    store.put([root], "k", {})
    assert "expires_at" not in body(store.get([root], "k"))


def test_word_search_puts_items_with_more_and_rarer_words_first(store, root):
    texts = {"a": "red bicycle", "b": "red car", "c": "red bus", "d": "blue bicycle", "e": "green tram"}
    for key, text in texts.items():
        store.put([root], key, {"text": text})
    found = store.search([root], query="red bicycle")["items"]
    assert [item["key"] for item in found[:2]] == ["a", "d"]
    assert sorted(item["key"] for item in found[2:]) == ["b", "c"]
    assert found[0]["score"] > found[1]["score"] > found[2]["score"]


@pytest.mark.parametrize("query", ["RUNS", "tromsø", "4471", "hobby", "東京", '"shoes" OR -(x*) \'y'])
def test_word_search_reads_the_key_and_nested_values_in_any_case_or_ending(store, root, query):
    store.put(
        [root], "main_hobby", {"a": [{"b": "Running shoes, from TROMSØ"}], "c": 4471, "d": "東京に住む"}
    )
    store.put([root], "other", {"a": "cooking"})
    assert store.keys([root], query=query) == ["main_hobby"]


def test_word_search_forgets_what_was_replaced_or_deleted(store, root):
    store.put([root], "k", {"text": "tea"})
    store.put([root], "k", {"text": "coffee"})
    assert (store.keys([root], query="tea"), store.keys([root], query="coffee")) == ([], ["k"])
    store.delete([root], "k")
    store.put([root], "k", {"text": "water"})
    assert store.keys([root], query="coffee") == []


def test_another_tenant_sees_nothing_and_has_its_own_item_at_the_same_address(serve, database):
    one, two = (Store(serve(CONFIG, database=database, key=key)) for key in KEYS.values())
    one.put(["n"], "k", {"text": "first"})
    problem(two.get(["n"], "k"), 404, "not_found")
    assert two.keys([]) == two.keys([], query="first") == two.namespaces()["namespaces"] == []
    two.put(["n"], "k", {"text": "second"})
    two.delete(["n"], "k")
    assert body(one.get(["n"], "k"))["value"] == {"text": "first"}


@pytest.mark.parametrize(
    ("namespace", "key", "fields", "named"),
    [
        ([], "k", {}, "namespace"),
        (["a", ""], "k", {}, "namespace"),
        ("a", "k", {}, "namespace"),
        (["a"], "k" * 257, {}, "key"),
        (["a"], "k", {"ttl": -1}, "ttl"),
        (["a"], "k", {"ttl": "soon"}, "ttl"),
    ],
)
def test_a_bad_item_is_refused_by_the_name_of_its_field(store, namespace, key, fields, named):
    assert named in problem(store.try_put(namespace, key, {}, **fields), 422, "invalid_request")


def test_a_value_over_a_mebibyte_is_too_large(store):
    problem(store.try_put(["a"], "k", "x" * 2**20), 413, "too_large")


@pytest.mark.parametrize(
    ("search", "named"),
    [({"filter": {"n": {"$gtee": 1}}}, "$gte"), ({"limit": 1001}, "limit"), ({"cursor": "?"}, "cursor")],
)
def test_a_bad_search_is_refused_with_what_is_valid(store, search, named):
    assert named in problem(store.http.post("/v1/store/search", json=search), 422, "invalid_request")
