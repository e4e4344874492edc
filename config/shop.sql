-- Made-up sample data for the starter config.

create table products (
    id integer primary key,
    name text not null,
    price real not null -- in euros
);

create table orders (
    id integer primary key,
    customer text not null, -- the user_id in a caller's context
    status text not null check (status in ('open', 'shipped', 'delivered', 'refunded')),
    placed_on text not null,
    total real not null
);

create table order_lines (
    order_id integer not null references orders (id),
    product_id integer not null references products (id),
    quantity integer not null,
    primary key (order_id, product_id)
);

insert into products values
    (1, 'Garden trowel', 12.5),
    (2, 'Watering can', 30),
    (3, 'Pruning shears', 24),
    (4, 'Wheelbarrow', 120);

insert into orders values
    (1, 'u7', 'shipped', '2026-03-02', 42.5),
    (2, 'u7', 'open', '2026-03-09', 48),
    (3, 'u8', 'delivered', '2026-02-17', 120),
    (4, 'u9', 'delivered', '2026-02-21', 25);

insert into order_lines values (1, 1, 1), (1, 2, 1), (2, 3, 2), (3, 4, 1), (4, 1, 2);
