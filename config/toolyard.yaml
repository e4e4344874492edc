# A small shop's support desk. Edit it while the server runs: it reloads by itself.
# `toolyard check` reports mistakes, and `toolyard test` runs the examples below.

server:
  listen: 127.0.0.1:8080

# Where threads are kept. DATABASE_URL=postgres://... wins over this.
storage:
  url: sqlite://${TOOLYARD_DATA:-data}/toolyard.db

# Any tool option, for all tools.
defaults:
  timeout: 30s

# How tools' updates join a thread's state. A key that is not listed is simply replaced.
state:
  channels:
    refunds: {reducer: append, default: []}

# What tools connect to. Paths are relative to this file.
sources:
  shop:
    kind: sql
    url: sqlite://${TOOLYARD_DATA:-data}/shop.db
    setup: shop.sql # Run once, when the file is first made.
  handbook:
    kind: files
    root: files
    read_only: true

# Ready-made tools.
toolkits:
  files: {kind: files, source: handbook, only: [ls, read_file, glob, grep]}
  analytics: {kind: sql, source: shop} # The model writes the SQL, and can only read.

tools:
  # JavaScript, in a sandbox with a hard deadline.
  add:
    description: Add two integers and return their sum.
    params:
      a: {type: integer, description: The first number., maximum: 1000000000000}
      b: {type: integer, description: The second number., maximum: 1000000000000}
    script: return args.a + args.b
    examples:
      - {args: {a: 2, b: 3}, result: 5}
      - {args: {a: 2.5, b: 3}, error: invalid_arguments}

  # SQL that you write. Values are bound, never spliced.
  get_order:
    description: Look up an order by its number. Gives null if there is none.
    params:
      id: {type: integer, minimum: 1, maximum: 999999, description: The order number.}
    sql:
      source: shop
      query: select id, customer, status, total from orders where id = :id
      returns: one
    artifact: "{{ result }}" # For the caller alone; the model does not see it.
    examples:
      - {args: {id: 1}, result: {id: 1, customer: u7, status: shipped, total: 42.5}}
      - {args: {id: 0}, error: invalid_arguments}

  # The caller says who the customer is. The model can neither see nor set it.
  my_orders:
    description: List the orders of the customer you are talking to.
    inject: {customer: "{{ context.user_id }}"}
    sql:
      source: shop
      query: select id, status, total from orders where customer = :customer order by id
    examples:
      - {context: {user_id: u8}, result: [{id: 3, status: delivered, total: 120.0}]}

  # No body: a template answers, and the state changes.
  set_priority:
    description: Set how urgent this conversation's ticket is.
    params:
      priority: {type: string, enum: [normal, urgent], description: The new priority.}
    content: Priority updated.
    update: {priority: "{{ args.priority }}"}
    examples:
      - {args: {priority: urgent}, result: Priority updated.}
      - {args: {priority: high}, error: invalid_arguments}

  # A write: a person approves it first, and it happens at most once for each order.
  refund_order:
    description: Refund an order in full. A person approves it first.
    params:
      id: {type: integer, minimum: 1, maximum: 999999, description: The order number.}
    effect: write
    approval: true
    once: {key: "{{ args.id }}", for: 30d}
    sql:
      source: shop
      query: update orders set status = 'refunded' where id = :id
    content: "{{ 'Refunded.' if result.rows_affected else 'There is no such order.' }}"
    update: {refunds: "{{ [args.id] if result.rows_affected else [] }}"}
    examples:
      - {args: {id: 0}, error: invalid_arguments}
