kind: source
name: shop
type: postgres
host: 127.0.0.1
port: ${SHOP_PORT}
database: postgres
user: postgres
password: unused
---
kind: tool
name: lookup
type: postgres-sql
source: shop
description: Look up an item.
parameters:
  - {name: id, type: integer, description: The item's number.}
statement: select id, name, category, price from items where id = $1
