# What bench/run serves. Every setting is at its default.
sources:
  shop: {kind: sql, url: "${SHOP_URL}"}

state:
  channels:
    count: {reducer: sum, default: 0}

tools:
  add:
    description: Add two integers.
    params: {a: integer, b: integer}
    script: return args.a + args.b
  add_as_write:
    description: Add two integers, with the guarantees of a write.
    params: {a: integer, b: integer}
    script: return args.a + args.b
    effect: write
  nap:
    description: Wait.
    params: {ms: integer}
    script: await rt.sleep(args.ms); return "Rested."
  count:
    description: Add to the count.
    params: {by: integer}
    content: Counted.
    update: {count: "{{ args.by }}"}
  lookup:
    description: Look up an item.
    params: {id: integer}
    sql: {source: shop, query: "select id, name, category, price from items where id = :id"}
