-- The same tables as in ../postgres/0002_waiting.sql, which explains them.

create table toolyard_signals (
    key blob primary key,
    batch text not null,
    status text not null,
    payload blob,
    expires_at integer not null
) strict;
create index toolyard_signals_by_batch on toolyard_signals (batch);

create table toolyard_errands (
    id blob primary key,
    lane blob not null,
    thread blob,
    due_at integer not null,
    created_at integer not null,
    payload blob not null
) strict;
create index toolyard_errands_due on toolyard_errands (lane, due_at);
create index toolyard_errands_by_thread on toolyard_errands (thread, id) where thread is not null;

create table toolyard_counts (
    thread blob not null,
    key blob not null,
    calls integer not null,
    primary key (thread, key)
) strict;
