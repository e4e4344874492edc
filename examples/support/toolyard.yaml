# A support agent. It sees only the signed-in customer's orders, and a person approves each refund.

state:
  channels:
    refunded_orders: {reducer: union, default: []}

sources:
  shop: {kind: sql, url: "sqlite://data/shop.db", setup: shop.sql}

defaults:
  # Your backend sends user_id. The model can neither see nor set `customer`.
  inject: {customer: "{{ context.user_id }}"}

tools:
  list_orders:
    description: List the customer's orders, newest first.
    sql:
      source: shop
      query: select id, item, status from orders where customer = :customer order by id desc limit 20
    examples:
      - context: {user_id: u8}
        result: [{id: 2001, item: "Espresso cups, 4", status: delivered}]

  get_order:
    description: Look up one of the customer's orders, with what has been refunded. Null if there is none.
    params:
      order_id: {type: integer, minimum: 1, maximum: 999999, description: The order number.}
    sql:
      source: shop
      returns: one
      query: |
        select id, item, status, total_cents,
               (select coalesce(sum(amount_cents), 0) from refunds where order_id = orders.id) as refunded_cents
        from orders where id = :order_id and customer = :customer
    examples:
      - args: {order_id: 1002}
        context: {user_id: u7}
        result: {id: 1002, item: "Paper filters, 200", status: shipped, total_cents: 900, refunded_cents: 0}
      - {args: {order_id: 0}, context: {user_id: u7}, error: invalid_arguments}

  refund_order:
    description: Refund all or part of a delivered order. Each order can be refunded once.
    params:
      order_id: {type: integer, minimum: 1, maximum: 999999, description: The order number.}
      amount_cents: {type: integer, minimum: 1, maximum: 50000, description: How much to pay back.}
      reason: {type: string, enum: [damaged, wrong_item, late], description: Why the customer asks.}
    approval: {expires: 4h}
    # A repeat, on any thread, gets the first result. The key names the customer too,
    # so that nobody else gets that result by asking for the same order.
    once: {key: "{{ context.user_id }}/{{ args.order_id }}"}
    uses: [get_order, record_refund]
    script: |
      const {order_id, amount_cents, reason} = args
      const order = await rt.call("get_order", {order_id})
      if (!order) throw new ToolError(`This customer has no order ${order_id}.`)
      if (order.status !== "delivered") throw new ToolError(`Order ${order_id} has not been delivered yet.`)
      if (amount_cents > order.total_cents) throw new ToolError(`The most is ${order.total_cents} cents.`)
      await rt.call("record_refund", {order_id, amount_cents, reason})
      return {order_id, refunded_cents: amount_cents}
    update: {refunded_orders: ["{{ args.order_id }}"]}
    examples:
      - args: {order_id: 1001, amount_cents: 90000, reason: damaged}
        context: {user_id: u7}
        error: invalid_arguments

  record_refund:
    description: Write a refund down. A real shop would call its payment provider with an `http` body.
    hidden: true
    effect: write
    params: {order_id: integer, amount_cents: integer, reason: string}
    sql:
      source: shop
      query: |
        insert into refunds (order_id, amount_cents, reason)
        select id, :amount_cents, :reason from orders where id = :order_id and customer = :customer
