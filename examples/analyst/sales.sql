-- Made-up sample data: a year of daily sales in four regions, computed so that it is the same everywhere.
create table sales (day text not null, region text not null, units integer not null, revenue integer not null);

with recursive
  days (n) as (select 0 union all select n + 1 from days where n < 364),
  regions (name, base, growth) as (values ('North', 30, 4), ('South', 22, 9), ('East', 41, 1), ('West', 15, 14)),
  daily as (select n, name, base + n * growth / 120 + (n * base) % 11 as units from days, regions)
insert into sales select date('2025-01-01', '+' || n || ' days'), name, units, units * 25 from daily;
