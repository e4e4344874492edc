"""What models really send, in every format: the values of arguments, and how results are written."""

import json

import pytest

from harness.formats import FORMATS, Call, carried, codes, message, post, results

pytestmark = pytest.mark.parametrize("format", FORMATS)

CONFIG = """
sources:
  db: {kind: sql, url: "sqlite://numbers.db", setup: setup.sql}
tools:
  echo:
    description: Give the arguments back.
    params:
      count: {type: integer, required: false}
      ratio: {type: number, required: false}
      flag: {type: boolean, required: false}
      text: {type: string, required: false}
      note: {type: string, required: false, nullable: true}
      list: {type: array, items: {type: integer}, required: false}
      map: {type: object, required: false}
      either: {type: [string, array], required: false}
      size: {type: string, enum: [small, LARGE], required: false}
      unit: {type: string, enum: [mb, MB], required: false}
    content: "{{ args }}"
  page:
    description: Give the page size back.
    params: {size: {type: integer, default: 10}}
    content: "{{ args.size }}"
  keep:
    description: Keep a value in the state.
    params: {value: any}
    content: "{{ args.value }}"
    update: {kept: "{{ args.value }}"}
  remember:
    description: Keep a text in the store, and read it back.
    params: {key: string, text: string}
    uses: [store]
    script: |
      await rt.store.put(["notes"], args.key, {text: args.text})
      return args.text
  select:
    description: Pass an id through SQL.
    params: {id: integer}
    sql: {source: db, query: "select :id as id", returns: one}
  in_script:
    description: Pass an id through JavaScript.
    params: {id: integer}
    script: return String(args.id)
  give:
    description: Return a value from a script.
    params: {value: any}
    script: return args.value
"""

REPAIRED = [
    ("count", "5", 5),
    ("count", 5.0, 5),
    ("count", "9007199254740993", 9007199254740993),
    ("ratio", "1e3", 1000),
    ("flag", "true", True),
    ("flag", "false", False),
    ("text", 5, "5"),
    ("list", "[1, 2]", [1, 2]),
    ("list", '["1", 2.0]', [1, 2]),
    ("map", '{"a": [1]}', {"a": [1]}),
    ("size", "SMALL", "small"),
    ("size", "large", "LARGE"),
]
REFUSED = [
    ("count", 3.5),
    ("count", "3.5"),
    ("count", True),
    ("count", 2**64 + 1),
    ("count", str(2**64 + 1)),
    ("ratio", "1,000"),
    ("ratio", "NaN"),
    ("ratio", True),
    ("flag", 1),
    ("text", 5.5),
    ("text", True),
    ("list", "1, 2"),
    ("unit", "Mb"),
]
ALREADY_VALID = [("text", "5"), ("text", "[1]"), ("either", "[1]"), ("note", None), ("unit", "MB")]


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("values")
    (folder / "setup.sql").write_text("create table unused (id integer);")
    return serve_module(CONFIG, folder=folder)


def run(server, format, *calls, path="/v1/execute"):
    """The answer, and the text of each result."""
    made = [Call(f"call_{n}", name, carried(format, args)) for n, (name, args) in enumerate(calls)]
    answer = post(server, {"message": message(format, *made)}, path)
    return answer, [result.text for result in results(format, answer["messages"])]


def test_a_value_with_one_other_reading_is_converted_and_the_repair_names_it(server, format):
    answer, texts = run(server, format, *(("echo", {name: sent}) for name, sent, _ in REPAIRED))
    assert [json.loads(text) for text in texts] == [{name: read} for name, _, read in REPAIRED]
    assert texts[1] == '{"count":5}', "5.0 equals 5 in Python, so the spelling is checked too"
    for entry, (name, _, _) in zip(answer["calls"], REPAIRED, strict=True):
        assert name in entry["repairs"][0]


def test_a_value_that_would_need_a_guess_is_refused_by_name(server, format):
    answer, texts = run(server, format, *(("echo", {name: sent}) for name, sent in REFUSED), ("page", {}))
    assert codes(answer) == ["invalid_arguments"] * len(REFUSED) + [None]
    for text, (name, _) in zip(texts, REFUSED, strict=False):
        assert text.startswith("ERROR: ") and name in text


def test_a_valid_value_is_left_alone_even_when_its_neighbour_is_repaired(server, format):
    answer, texts = run(
        server, format, *(("echo", {name: sent, "count": "1"}) for name, sent in ALREADY_VALID)
    )
    assert [json.loads(text) for text in texts] == [{name: sent, "count": 1} for name, sent in ALREADY_VALID]
    assert [len(entry["repairs"]) for entry in answer["calls"]] == [1] * len(ALREADY_VALID)


def test_null_for_an_optional_parameter_is_as_if_omitted(server, format):
    answer, texts = run(server, format, ("page", {"size": None}), ("echo", {"text": None}))
    assert texts == ["10", "{}"]
    assert all(entry["repairs"] for entry in answer["calls"])


def test_a_lone_surrogate_becomes_the_replacement_character_and_a_pair_is_kept(server, format):
    _, texts = run(server, format, ("keep", {"value": "a\ud83d b\udc00 \U0001f600"}))
    assert texts == ["a\ufffd b\ufffd \U0001f600"]


def test_a_nul_is_kept_in_results_state_and_store(server, format):
    thread = f"/v1/threads/nul-{format}"
    calls = ("keep", {"value": "a\0b"}), ("remember", {"key": format, "text": "c\0d"})
    assert run(server, format, *calls, path=f"{thread}/execute")[1] == ["a\0b", "c\0d"]
    assert server.http.get(thread).json()["state"]["kept"] == "a\0b"
    items = post(server, {"namespace": ["notes"], "limit": 100}, "/v1/store/search")["items"]
    assert [item["value"] for item in items if item["key"] == format] == [{"text": "c\0d"}]


@pytest.mark.parametrize("id", [2**53 + 1, 2**63 - 1, -(2**63)])
def test_a_64_bit_integer_is_exact_or_an_error(server, format, id):
    thread = f"/v1/threads/wide-{format}"
    calls = ("keep", {"value": id}), ("select", {"id": id}), ("in_script", {"id": id})
    answer, texts = run(server, format, *calls, path=f"{thread}/execute")
    assert texts[:2] == [str(id), f'{{"id":{id}}}']
    assert server.http.get(thread).json()["state"]["kept"] == id
    assert texts[2] == str(id) or answer["calls"][2]["status"] == "error"


def test_results_are_json_text_with_order_and_characters_kept(server, format):
    values = [
        [],
        {"type": "image", "base64": "AA=="},
        [{"type": "text", "text": "x"}],
        {"z": "żółć 你好", "a": 1},
    ]
    _, texts = run(server, format, *(("give", {"value": value}) for value in values))
    assert texts == [json.dumps(value, ensure_ascii=False, separators=(",", ":")) for value in values]
