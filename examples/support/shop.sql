-- Made-up sample data. Toolyard runs this once, when it makes data/shop.db.
create table orders (
  id integer primary key,
  customer text not null,
  item text not null,
  total_cents integer not null,
  status text not null check (status in ('processing', 'shipped', 'delivered'))
);

-- An order is not unique here, so that the example shows `once` at work and not a constraint.
create table refunds (
  id integer primary key,
  order_id integer not null references orders,
  amount_cents integer not null,
  reason text not null
);

insert into orders values
  (1001, 'u7', 'Pour-over kettle', 6400, 'delivered'),
  (1002, 'u7', 'Paper filters, 200', 900, 'shipped'),
  (1003, 'u7', 'Burr grinder', 18900, 'processing'),
  (2001, 'u8', 'Espresso cups, 4', 3200, 'delivered');
