"""Every built-in Postgres type comes back readable and exact, and values are bound as their place needs."""

import json

import pytest

from harness.sandboxes import Caller, new_role

SCHEMA = """
    create type mood as enum ('ok', 'so, so');
    create type pair as (n int, label text);
    create domain positive as int check (value > 0);
    create table defaults (n int default 1);
    create table things (id uuid, day date, at timestamptz, price numeric, mood mood, tags text[], doc jsonb,
                         flag bool, small smallint, zip text);
"""

#: A type, and text that Postgres prints back as it was written.
AS_TEXT = [
    ("numeric", "12345678901234567890.123456789012345678900"),
    *[("numeric", text) for text in ["0", "0.00", "-0.00001", "10000", "100000000.5", "NaN", "Infinity"]],
    *[("float8", text) for text in ["NaN", "Infinity", "-Infinity"]],
    ("money", "$1,234.56"),
    ("text", 'a "quoted", {braced} \\ é 🚚\n'),
    *[("text", text) for text in ["", "NULL", "42", '{"a": 1}']],
    ("varchar", "abc"),
    ("char(4)", "ab  "),
    ('"char"', "x"),
    ("name", "a name"),
    ("bytea", "\\x00ff10"),
    *[("date", text) for text in ["2024-02-29", "0044-03-15 BC", "infinity"]],
    ("time", "24:00:00"),
    ("timetz", "10:00:00.5+05:30"),
    *[("timestamp", text) for text in ["2024-02-29 23:59:59.999999", "-infinity"]],
    ("timestamptz", "2024-02-29 12:00:00.000001+00"),
    ("interval", "1 year 2 mons -3 days +04:05:06.789"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12"),
    ("xml", "<a b='c'>é</a>"),
    ("jsonpath", '$."a"[*]'),
    *[("inet", text) for text in ["192.0.2.1", "2001:db8::1/64"]],
    ("cidr", "192.0.2.0/24"),
    ("macaddr", "02:00:00:01:02:03"),
    ("macaddr8", "02:00:00:01:02:03:04:05"),
    ("bit(4)", "0101"),
    ("varbit", "001"),
    ("point", "(1.5,-2)"),
    ("line", "{1,-1,0}"),
    ("lseg", "[(0,0),(1,1)]"),
    ("box", "(2,2),(0,0)"),
    ("path", "[(0,0),(1,1),(2,0)]"),
    ("polygon", "((0,0),(1,1),(2,0))"),
    ("circle", "<(0,0),2>"),
    ("tsvector", "'cat':1 'sat':2"),
    ("tsquery", "'cat' & !'dog'"),
    *[("int4range", text) for text in ["[1,5)", "empty"]],
    ("int8range", "[9007199254740993,)"),
    ("numrange", "(1.10,2.20]"),
    ("daterange", "[2024-01-01,2024-02-01)"),
    ("tsrange", '["2024-01-01 00:00:00",)'),
    ("tstzrange", '["2024-01-01 00:00:00+00",)'),
    ("int4multirange", "{[1,3),[5,7)}"),
    ("int8multirange", "{}"),
    ("nummultirange", "{[1.0,2.0]}"),
    ("datemultirange", "{[2024-01-01,2024-02-01)}"),
    ("tsmultirange", '{["2024-01-01 00:00:00",)}'),
    ("tstzmultirange", '{["2024-01-01 00:00:00+00",)}'),
    ("pg_lsn", "16/B374D848"),
    ("pg_snapshot", "10:20:14"),
    ("txid_snapshot", "10:20:14"),
    ("tid", "(0,1)"),
    ("xid", "7"),
    ("xid8", "7"),
    ("cid", "7"),
    ("refcursor", "page"),
    ("aclitem", "postgres=r/postgres"),
    ("regclass", "things"),
    ("regtype", "integer"),
    ("regproc", "now"),
    ("regprocedure", "abs(integer)"),
    ("regoper", "||/"),
    ("regoperator", "+(integer,integer)"),
    ("regconfig", "english"),
    ("regdictionary", "simple"),
    ("regnamespace", "public"),
    ("regrole", "postgres"),
    ("regcollation", '"C"'),
    ("int2vector", "1 2"),
    ("oidvector", "23 25"),
    ("mood", "so, so"),
    ("pair", '(1,"a b")'),
    # JSON whose numbers no double can hold stays text, so that no digit is lost.
    ("jsonb", '{"n": 123456789012345678901234567890}'),
    ("jsonb", '{"n": -9223372036854775809}'),
    ("jsonb", '{"n": 12345678901234567.89}'),
]
#: A type, and text that is also the JSON which comes back.
AS_JSON = [
    ("bool", "true"),
    ("int2", "-32768"),
    ("int4", "2147483647"),
    ("int8", "-9223372036854775808"),
    ("oid", "4294967295"),
    ("positive", "5"),
    ("float4", "0.1"),
    *[("float8", text) for text in ["0.30000000000000004", "1.7976931348623157e308", "5e-324"]],
    ("json", '{"b": [1, 2.5, null], "a": "é"}'),
    *[("jsonb", text) for text in ['{"id": 9007199254740993, "price": 19.90}', '"text"', "[]"]],
]
#: They take no input, so they are in no table of a user's. `pg_node_tree` is read from the catalog below.
INTERNAL = """pg_node_tree pg_ndistinct pg_dependencies pg_mcv_list gtsvector
    pg_brin_bloom_summary pg_brin_minmax_multi_summary"""


def literal(kind, text):
    return f"cast($v${text}$v$ as {kind})"


SCALARS = [(literal(kind, text), text) for kind, text in AS_TEXT]
SCALARS += [(literal(kind, text), json.loads(text)) for kind, text in AS_JSON]
CASES = [
    *[
        (f"{value} as v, array[{value}, null] as a", [expected, [expected, None]])
        for value, expected in SCALARS
    ],
    ("'{{1,2},{3,NULL}}'::int[] as a, '{}'::text[] as b, null::date as c", [[[1, 2], [3, None]], [], None]),
    ("'[0:1]={7,8}'::int[]", ["[0:1]={7,8}"]),
    ("row(1, 'a b', null) as r, array[row(1, 2)] as a", ['(1,"a b",)', ["(1,2)"]]),
    ("pg_sleep(0) as nothing, 'untyped' as text", ["", "untyped"]),
]


def own_tool(query, **options):
    return {"description": "A query.", "sql": {"source": "db", "query": query}, **options}


@pytest.fixture(scope="module")
def admin(postgres):
    url = postgres.new_database()
    postgres.sql(url, SCHEMA)
    return url


@pytest.fixture(scope="module")
def tools(serve_module, postgres, admin):
    columns = ["id", "day", "at", "price", "mood", "tags", "doc", "flag", "small", "zip"]
    insert = f"insert into things values ({', '.join(f':{name}' for name in columns)}) returning *"
    own = {f"case_{n}": own_tool(f"select {case}") for n, (case, _) in enumerate(CASES)} | {
        "add": own_tool(
            insert, effect="write", params={c: {"type": "any", "required": False} for c in columns}
        ),
        "among": own_tool(
            "select n from generate_series(1, 5) n where n = any(:ids) and n::text <> left(:skip::text, :n)",
            params={"ids": "array", "skip": "string", "n": "integer"},
        ),
        "echo": own_tool("select :value as value", params={"value": "any"}),
        "calendar": own_tool("select date '2000-01-01' + n as day from generate_series(0, 9000) n"),
        "tree": own_tool("select adbin from pg_attrdef"),
    }
    source = {"kind": "sql", "url": new_role(postgres, admin, "all on things")}
    toolkits = {"sql": {"kind": "sql", "source": "db"}}
    defaults = {"max_result_chars": 100_000}
    return Caller(
        serve_module({"sources": {"db": source}, "toolkits": toolkits, "tools": own, "defaults": defaults})
    )


def test_the_cases_cover_every_built_in_type(postgres, admin):
    covered = [kind for kind, _ in AS_TEXT + AS_JSON] + INTERNAL.split()
    missing = """
        select typname from pg_type where typnamespace = 'pg_catalog'::regnamespace
        and typtype in ('b', 'r', 'm') and left(typname, 1) <> '_'
        and oid <> all (%s::text[]::regtype[]::oid[])
    """
    assert postgres.sql(admin, missing, [covered]) == []


@pytest.mark.parametrize(
    "n", range(len(CASES)), ids=lambda n: CASES[n][0].split(" as v")[0].replace("$v$", "'")
)
def test_a_value_comes_back_exact_alone_and_in_an_array(tools, n):
    case, expected = CASES[n]
    assert tools.rows(f"select {case}") == [expected]
    assert [list(row.values()) for row in tools.json(f"case_{n}")] == [expected]


def test_a_type_that_only_the_catalog_holds_is_readable(tools):
    [[tree]] = tools.rows("select adbin from pg_attrdef")
    assert tree.startswith("{CONST") and tools.json("tree") == [{"adbin": tree}]


def test_a_result_that_is_cut_still_has_all_its_values(tools):
    content = tools.text("calendar")
    rows, _ = json.JSONDecoder().raw_decode(content)
    assert (len(rows), rows[0], rows[-1]) == (1000, {"day": "2000-01-01"}, {"day": "2002-09-26"})
    assert "truncated" in content


def test_json_arguments_are_bound_as_the_types_of_their_columns(tools):
    thing = {
        "id": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12",
        "day": "2024-02-29",
        "at": "2024-02-29T12:00:00+02:00",
        "price": "12345678901234567890.10",
        "mood": "so, so",
        "tags": ['a "b"', "c\\d", "NULL", None, "{e,f}"],
        "doc": {"k": [1, "two"]},
        "flag": False,
        "small": 7,
        "zip": "01234",
    }
    assert tools.json("add", **thing) == [thing | {"at": "2024-02-29 10:00:00+00"}]
    assert tools.json("add", price=19.99, doc=[1]) == [dict.fromkeys(thing) | {"price": "19.99", "doc": [1]}]
    assert tools.json("among", ids=[2, 3, 9], skip="3x", n=1) == [{"n": 2}]
    assert tools.json("among", ids=[], skip="", n=1) == []


def test_a_value_that_does_not_fit_its_column_is_an_error(tools):
    assert "out of range" in tools.error("tool_error", "add", small=40_000)
    assert "mood" in tools.error("tool_error", "add", mood="great")
    assert "NUL" in tools.error("invalid_arguments", "add", zip="a\0b")


def test_one_parameter_takes_a_value_of_another_type_on_each_call(tools):
    for value, expected in [
        (1, 1),
        (1.5, "1.5"),
        ("x", "x"),
        (True, True),
        (None, None),
        (2**63 - 1, 2**63 - 1),
    ]:
        assert tools.json("echo", value=value) == [{"value": expected}]


@pytest.mark.parametrize("column", ["row(n, 2)", "int4multirange(int4range(n, 5))"])
def test_a_write_that_returns_what_only_a_query_can_is_told_to_cast_it(serve, admin, column):
    insert = f"insert into defaults default values returning {column}"
    written = {
        name: own_tool(insert + cast, effect="write") for name, cast in [("bare", ""), ("cast", "::text")]
    }
    tools = Caller(serve({"sources": {"db": {"kind": "sql", "url": admin}}, "tools": written}))
    assert "Cast that column to `text`" in tools.error("tool_error", "bare")
    assert len(tools.json("cast")) == 1


@pytest.mark.parametrize(
    ("expression", "value", "expected"),
    [
        ("'[5,6,7]'::jsonb -> :v", 2, 7),
        ("substring('abcdef' from :v)", 2, "bcdef"),
        ("date '2024-03-01' - :v", 1, "2024-02-29"),
        ("date '2024-03-01' + :v", 1, "2024-03-02"),
        (":v * 2000000000", 2, 4_000_000_000),
        ("jsonb_build_object('o', :v)", {"k": 1}, {"o": {"k": 1}}),
        ("""'{"k": 1, "l": 2}'::jsonb @> :v""", {"k": 1}, True),
        (":v::date + interval '1 day'", "2024-02-28", "2024-02-29 00:00:00"),
    ],
)
def test_a_bound_value_means_what_its_literal_would(serve, admin, expression, value, expected):
    tool = own_tool(f"select {expression} as result", params={"v": "any"})
    tools = Caller(serve({"sources": {"db": {"kind": "sql", "url": admin}}, "tools": {"own": tool}}))
    assert tools.json("own", v=value) == [{"result": expected}]
