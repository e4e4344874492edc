-- The same tables as in ../postgres/0003_logins.sql, which explains them.

create table toolyard_connections (
    key blob primary key,
    tenant blob not null,
    user_id blob not null,
    source blob not null,
    scopes blob not null,
    sealed blob not null,
    sealed_by blob not null,
    revision integer not null,
    refresher integer not null,
    held_until integer not null,
    created_at integer not null,
    updated_at integer not null
) strict;
create index toolyard_connections_by_user on toolyard_connections (tenant, user_id, source);
create index toolyard_connections_by_source on toolyard_connections (source, created_at);

create table toolyard_links (
    key blob primary key,
    connection blob not null,
    owner blob not null,
    batch text,
    signal blob,
    stage text not null,
    code blob,
    sealed blob,
    expires_at integer not null
) strict;
create index toolyard_links_by_connection on toolyard_links (connection);
create index toolyard_links_by_code on toolyard_links (code) where code is not null;
create index toolyard_links_by_expiry on toolyard_links (expires_at);
