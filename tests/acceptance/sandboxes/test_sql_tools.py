"""The `sql` body on Postgres, SQLite and MySQL: binding, results and transactions."""

import pytest

from harness import cli, free_port
from harness.sandboxes import Caller

CONFIG = """
    sources:
      shop: {kind: sql, url: "${SHOP_URL}", max_rows: 25, max_connections: 1}
    tools:
      named:
        description: Customers by name.
        params: {name: string}
        sql: {source: shop, query: "select id, name from customers where name = :name"}
      search:
        description: Orders, by any of several filters.
        params:
          status: {type: string, required: false}
          least: {type: number, default: 0}
          limit: {type: integer, default: 10}
        sql:
          source: shop
          query: |
            select id from orders -- :commented is no parameter
            where (:status is null or status = :status) and cents >= :least and status <> ':quoted'
            order by id limit :limit;
      my_order:
        description: One of the caller's orders.
        params: {id: integer}
        inject: {customer: "{{ context.customer }}"}
        sql:
          source: shop
          returns: one
          query: select id from orders where id = :id and customer_id = :customer
      joined:
        description: Two columns of one name.
        sql:
          source: shop
          query: select o.id, c.id from orders o join customers c on c.id = o.customer_id where o.id = 3
      many:
        description: A hundred thousand rows.
        sql: {source: shop, query: "select a.n from digits a, digits b, digits c, digits d, digits e"}
      sneaky:
        description: A write that is not declared.
        sql: {source: shop, query: "/* tidy up */ delete from orders"}
      place:
        description: Add an order.
        effect: write
        params: {id: integer, customer: integer, status: string}
        sql: {source: shop, query: "insert into orders values (:id, :customer, :status, 0)"}
      move:
        description: Move cents from order 2 to order 1.
        effect: write
        params: {cents: integer}
        sql:
          source: shop
          query:
            - update orders set cents = cents + :cents where id = 1
            - update orders set cents = cents - :cents where id = 2
            - select cents from orders where id in (1, 2) order by id
      endless_write:
        description: A write that is followed by a query with no end.
        effect: write
        timeout: 500ms
        sql:
          source: shop
          query:
            - update orders set status = 'half done' where id = 3
            - >
              select sum(a.n + b.n + c.n + d.n + e.n + f.n + g.n + h.n + i.n + j.n + k.n)
              from digits a, digits b, digits c, digits d, digits e, digits f,
                   digits g, digits h, digits i, digits j, digits k
"""


@pytest.fixture(scope="module")
def tools(serve_module, shop):
    return Caller(serve_module(CONFIG, env={"SHOP_URL": shop.url}), context={"customer": 1})


def ids(rows):
    return [row["id"] for row in rows]


@pytest.mark.parametrize(
    "name", ["' or '1'='1", "x'; delete from orders; --", "\\' or 1=1 -- ", ":name", "?"]
)
def test_a_value_is_bound_and_never_becomes_sql(tools, shop, name):
    assert tools.text("named", name=name) == "[]"
    assert shop.count("orders where id <= 3") == 3


def test_quotes_and_accents_in_a_value_are_harmless(tools):
    for number, name in enumerate(["Zoë", "O'Neil", "李"], 1):
        assert tools.json("named", name=name) == [{"id": number, "name": name}]


def test_an_omitted_parameter_is_null_and_one_may_be_used_twice(tools):
    assert ids(tools.json("search", limit=3)) == [1, 2, 3]
    assert ids(tools.json("search", status="open")) == [1, 3]


def test_an_integer_and_then_a_float_on_one_connection_both_mean_what_they_say(tools):
    for least, expected in [(300, [1, 2, 3]), (300.5, [1, 3]), (1251, [3]), (299.5, [1, 2, 3]), (1e12, [])]:
        assert ids(tools.json("search", least=least)) == expected


def test_returns_one_gives_a_row_or_null_and_an_injected_value_is_bound(tools):
    assert tools.json("my_order", id=2) == {"id": 2}
    assert tools.json("my_order", id=3, customer=2) is None


def test_repeated_column_names_survive(tools):
    assert tools.json("joined") == [{"id": 3, "id_2": 2}]


def test_rows_are_capped_and_the_result_says_so(tools):
    content = tools.text("many")
    assert content.count('{"n":') == 25 and "only its first 25 rows" in content
    assert ids(tools.json("named", name="Zoë")) == [1]


def test_a_tool_writes_only_if_it_says_so(tools, shop):
    big = 2**63 - 1
    assert tools.json("place", id=big, customer=1, status="it's 🚚") == {"rows_affected": 1}
    # On the connection that has just written.
    assert "may only read" in tools.error("denied", "sneaky")
    assert tools.json("my_order", id=big) == {"id": big}
    assert tools.json("my_order", id=big - 1) is None
    assert shop.count("orders") == 4
    assert shop.sql(f"select status from orders where id = {big}") == [("it's 🚚",)]
    shop.sql(f"delete from orders where id = {big}")


def test_a_broken_constraint_is_reported_in_the_databases_words(tools):
    assert "foreign key" in tools.error("tool_error", "place", id=50, customer=99, status="x").lower()


def test_a_list_of_queries_commits_as_one_or_not_at_all(tools, shop):
    assert tools.json("move", cents=100) == [{"cents": 1350}, {"cents": 200}]
    assert "constraint" in tools.error("tool_error", "move", cents=201).lower()
    assert shop.count("orders where (id = 1 and cents = 1350) or (id = 2 and cents = 200)") == 2
    assert tools.json("move", cents=-100) == [{"cents": 1250}, {"cents": 300}]


def test_a_transaction_that_times_out_is_rolled_back_and_frees_its_locks(tools, shop):
    assert tools.error("timeout", "endless_write").startswith("ERROR: ")
    shop.sql("update orders set cents = cents where id = 3")
    assert shop.count("orders where status = 'half done'") == 0
    assert len(tools.json("move", cents=0)) == 2


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_a_database_that_is_down_is_unavailable_and_its_password_is_not_shown(serve, scheme):
    url = f"{scheme}://app:hunter2-password@127.0.0.1:{free_port()}/shop"
    server = serve(CONFIG, env={"SHOP_URL": url})
    said = Caller(server).error("unavailable", "joined")
    assert said.startswith("RETRY: ") and "hunter2" not in said + server.log


@pytest.mark.parametrize(
    ("query", "advice"),
    [("select :nmae", "Did you mean `name`"), ("select ?", ":name"), ("select 1; select 2", "as a list")],
)
def test_a_mistake_in_a_query_is_found_when_the_config_is_checked(tmp_path, query, advice):
    (tmp_path / "toolyard.yaml").write_text(
        "sources: {db: {kind: sql, url: 'sqlite://a.db'}}\n"
        f"tools: {{t: {{description: T., params: {{name: string}}, sql: {{source: db, query: '{query}'}}}}}}"
    )
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode == 1 and advice in checked.stdout + checked.stderr
