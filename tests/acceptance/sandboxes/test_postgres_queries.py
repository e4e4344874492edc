"""An analyst's queries give what Postgres gives to psycopg, through `sql_query` and through a `sql` tool."""

import psycopg
import pytest
from psycopg.types.string import TextLoader

from harness.sandboxes import Caller, new_role

SCHEMA = """
    create type tier as enum ('free', 'pro', 'team');
    create schema "Finance";
    create table "Finance"."FX Rates" (currency text primary key, "Rate %" numeric(8, 4));
    insert into "Finance"."FX Rates" values ('EUR', 1.0850), ('GBP', 1.2700);
    create table users (id int primary key, name text, plan tier, referrer int references users,
                        tags text[], profile jsonb, created_at timestamptz);
    comment on table users is 'People who signed up.';
    insert into users
    select n, 'User ' || n, (enum_range(null::tier))[n % 3 + 1], nullif(n / 2, 0), array['t' || n % 4, 'all'],
           jsonb_build_object('age', 20 + n, 'address', jsonb_build_object('city', 'City ' || n % 3))
               || case when n % 2 = 0 then '{"beta": true}' else '{}' end::jsonb,
           timestamptz '2024-01-01 00:00Z' + n * interval '9 days'
    from generate_series(1, 12) n;
    create table sales (id int primary key, user_id int references users, amount numeric(10, 2),
                        currency text, day date, note text);
    insert into sales
    select n, n % 10 + 1, n * 37 % 101 + 0.99, (array['EUR', 'GBP'])[n % 2 + 1], date '2024-01-01' + n * 3,
           (array['late delivery', 'please update; or delete', null])[n % 3 + 1]
    from generate_series(1, 60) n;
"""

QUERIES = {
    "totals": "select count(*), sum(amount), avg(amount), min(day), max(day) from sales",
    "by_month": "select date_trunc('month', day)::date, sum(amount) from sales group by 1 order by 1",
    "having": "select user_id, sum(amount) from sales group by 1 having sum(amount) > 300 order by 2 desc, 1",
    "filter": "select count(*) filter (where note is null) nulls, count(distinct user_id) users from sales",
    "rollup": "select currency, user_id, sum(amount) from sales group by rollup (1, 2) order by 1, 2",
    "grouping_sets": """select plan, grouping(plan), count(*) from users
        group by grouping sets ((plan), ()) order by 1""",
    "running_total": "select id, sum(amount) over (order by id) from sales order by id",
    "moving_average": """select id, round(avg(amount) over w, 2) from sales
        window w as (order by day rows between 6 preceding and current row) order by id""",
    "growth": """with m as (select extract(month from day) as month, sum(amount) s from sales group by 1)
        select month, round(100 * (s / lag(s) over (order by month) - 1), 1) as "growth %"
        from m order by 1""",
    "top_per_group": """select user_id, id from (select *, row_number() over (partition by user_id
        order by amount desc, id) r from sales) t where r <= 2 order by user_id, r""",
    "distinct_on": "select distinct on (user_id) user_id, day from sales order by user_id, day desc",
    "percentiles": """select percentile_cont(array[0.5, 0.9]) within group (order by amount),
        mode() within group (order by currency) from sales""",
    "statistics": "select stddev(amount), corr(amount, id), regr_slope(amount, id) from sales",
    "histogram": "select width_bucket(amount, 0, 100, 5), count(*) from sales group by 1 order by 1",
    "quartiles": "select id, ntile(4) over (order by id), cume_dist() over (order by id) from users",
    "anti_join": """select name from users u
        where not exists (select from sales where user_id = u.id) order by 1""",
    "full_join": """select u.id, r.id from users u full join users r on r.referrer = u.id order by 1, 2""",
    "lateral": """select u.name, s.amount from users u cross join lateral (select amount from sales
        where user_id = u.id order by day desc limit 1) s order by u.id""",
    "recursive": """with recursive chain as (select id, array[id] path from users where referrer is null
        union all select u.id, path || u.id from users u join chain c on u.referrer = c.id)
        select * from chain order by path""",
    "calendar": """select d::date, count(s.id)
        from generate_series(date '2024-01-01', '2024-01-10', '1 day') d
        left join sales s on s.day = d group by 1 order by 1""",
    "cohorts": """select to_char(created_at, 'YYYY-MM') cohort, count(distinct user_id) from users u
        join sales on user_id = u.id and day >= created_at + interval '30 days' group by 1 order by 1""",
    "time_zones": """select created_at, created_at at time zone 'Asia/Tokyo', age(created_at, '2023-01-01'),
        to_char(created_at, 'HH24:MI:SS') from users order by id""",
    "json_fields": """select profile->'address' address, profile#>>'{address,city}' city,
        (profile->>'age')::int age from users where profile ? 'beta' order by id""",
    "json_path": "select id from users where profile @? '$.age ? (@ > 28)' order by id",
    "json_building": """select plan, jsonb_agg(jsonb_build_object('id', id) order by id) from users
        group by plan order by plan""",
    "arrays": """select tag, array_agg(id order by id) from users, unnest(tags) tag
        where tags && '{t1,t2}' group by tag order by tag""",
    "enum_order": """select plan, string_agg(name, '; ' order by id) from users
        where plan > 'free' group by 1 order by 1""",
    "patterns": r"""select id, substring(note from '\w+$'), note ilike '%DELETE%' from sales
        where note ~* 'update|late' order by id limit 5 offset 2""",
    "full_text": """select id, ts_rank(to_tsvector('english', note), q) > 0 from sales,
        plainto_tsquery('english', 'deliveries') q where to_tsvector('english', note) @@ q order by id""",
    "pivot": """select user_id, sum(case currency when 'EUR' then amount else 0 end) as eur,
        coalesce(sum(amount) filter (where currency = 'GBP'), 0) as gbp from sales group by 1 order by 1""",
    "set_operations": "(select id from users) except (select user_id from sales) order by 1",
    "quoted_names": """select currency, sum(amount * "Rate %") as "Total; in $" from sales
        join "Finance"."FX Rates" using (currency) group by 1 order by 1;""",
    "values_join": """select label, count(*) from (values ('low', 0, 50), ('high', 50, 200)) b (label, lo, hi)
        join sales on amount <@ numrange(lo, hi) group by 1 order by 1""",
    "ties": "select plan from users order by plan fetch first 1 row with ties",
    "sample": "select count(*) from sales tablesample bernoulli (50) repeatable (1)",
    "whole_rows": 'select r, (r.currency, 1) as pair from "Finance"."FX Rates" r order by currency',
    "catalog": """select column_name, data_type, ordinal_position from information_schema.columns
        where table_name = 'sales' order by 3""",
    "plan": "explain (format json, costs off) select * from sales where id = 1",
}


@pytest.fixture(scope="module")
def url(postgres):
    admin = postgres.new_database()
    postgres.sql(admin, SCHEMA)
    grants = ['usage on schema "Finance"', 'select on all tables in schema public, "Finance"']
    return new_role(postgres, admin, *grants)


@pytest.fixture(scope="module")
def tools(serve_module, url):
    own = {name: {"description": name, "sql": {"source": "db", "query": q}} for name, q in QUERIES.items()}
    sources, toolkits = {"db": {"kind": "sql", "url": url}}, {"sql": {"kind": "sql", "source": "db"}}
    return Caller(serve_module({"sources": sources, "toolkits": toolkits, "tools": own}))


@pytest.fixture(scope="module")
def reference(url):
    with psycopg.connect(url, autocommit=True, options="-c timezone=UTC") as connection:
        for name in ["numeric", "date", "timestamp", "timestamptz", "interval", "record"]:
            connection.adapters.register_loader(name, TextLoader)
        yield connection


@pytest.mark.parametrize("name", QUERIES)
def test_a_query_gives_what_postgres_gives(tools, reference, name):
    cursor = reference.execute(QUERIES[name])
    columns, rows = [column.name for column in cursor.description], [list(row) for row in cursor]
    assert rows
    assert tools.json("sql_query", query=QUERIES[name]) == {
        "columns": columns,
        "rows": rows,
        "truncated": False,
    }
    assert [list(row.values()) for row in tools.json(name)] == rows


def test_discovery_shows_other_schemas_comments_and_an_enums_values(tools):
    assert tools.json("sql_tables") == [
        {"name": '"Finance"."FX Rates"', "type": "table"},
        {"name": "sales", "type": "table"},
        {"name": "users", "type": "table", "comment": "People who signed up."},
    ]
    rates, users = tools.json("sql_describe", tables=["Finance.FX Rates", "public.users"])
    assert rates["columns"][1] == {"name": "Rate %", "type": "numeric(8,4)", "nullable": True}
    assert users["columns"][2]["values"] == ["free", "pro", "team"]
