-- The same tables as in ../postgres/0001_initial.sql, which explains them.

create table toolyard_threads (
    key blob primary key,
    space blob not null,
    id blob not null,
    fence integer not null,
    expected_fence integer not null,
    version integer not null,
    open_batch text,
    head blob,
    state blob,
    created_at integer not null,
    updated_at integer not null
) strict;
create index toolyard_threads_by_space on toolyard_threads (space, id);

create table toolyard_messages (
    thread blob not null,
    position integer not null,
    id blob,
    payload blob not null,
    primary key (thread, position)
) strict;
create index toolyard_messages_by_id on toolyard_messages (id) where id is not null;

create table toolyard_versions (
    thread blob not null,
    version integer not null,
    payload blob not null,
    created_at integer not null,
    primary key (thread, version)
) strict;

create table toolyard_batches (
    id text primary key,
    space blob not null,
    thread blob,
    idempotency_key blob,
    fingerprint blob,
    fence integer not null,
    status text not null,
    due_at integer not null,
    cancel_requested integer not null,
    plan blob,
    answer blob not null
) strict;
create unique index toolyard_batches_by_key on toolyard_batches (idempotency_key) where idempotency_key is not null;
create index toolyard_batches_by_space on toolyard_batches (space, id);
create index toolyard_batches_by_thread on toolyard_batches (thread) where thread is not null;
create index toolyard_batches_open on toolyard_batches (space, id) where plan is not null;

create table toolyard_steps (
    batch text not null,
    position integer not null,
    payload blob not null,
    primary key (batch, position)
) strict;

create table toolyard_once (
    key blob primary key,
    tenant blob not null,
    tool text not null,
    batch text not null,
    holder blob not null,
    started integer not null,
    outcome blob,
    expires_at integer not null
) strict;
create index toolyard_once_by_expiry on toolyard_once (expires_at);

create table toolyard_windows (
    key blob primary key,
    admitted integer not null,
    expires_at integer not null
) strict;

create table toolyard_hits (
    key blob not null,
    number integer not null,
    admitted_at integer not null,
    expires_at integer not null,
    primary key (key, number)
) strict;
create index toolyard_hits_by_expiry on toolyard_hits (expires_at);

create table toolyard_items (
    id blob primary key,
    path blob not null,
    key blob not null,
    value blob not null,
    revision integer not null,
    embedded_by blob not null,
    vector blob,
    created_at integer not null,
    updated_at integer not null,
    expires_at integer
) strict;
create index toolyard_items_by_path on toolyard_items (path, updated_at);
create index toolyard_items_by_model on toolyard_items (embedded_by, path);
create index toolyard_items_by_expiry on toolyard_items (expires_at) where expires_at is not null;

create table toolyard_words (
    word integer not null,
    path blob not null,
    item blob not null references toolyard_items on delete cascade,
    weight integer not null,
    primary key (word, path, item)
) strict;
create index toolyard_words_by_item on toolyard_words (item);

create table toolyard_tools (
    tenant blob not null,
    name text not null,
    revision integer not null,
    definition blob not null,
    primary key (tenant, name)
) strict;
