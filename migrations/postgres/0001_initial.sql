-- Callers' text is kept as bytes, because `text` refuses U+0000 and `jsonb` reorders keys.
-- A key is a 16-byte hash of the names that identify its row, the tenant first.
-- Times are milliseconds since 1970. Those that decide anything are by this database's clock.

create table toolyard_threads (
    key bytea primary key,
    space bytea not null,
    id bytea not null,
    -- Replaced by every write, and the condition of the next one.
    fence bigint not null,
    -- Carries that condition into an upsert. Always 0 once committed.
    expected_fence bigint not null,
    version bigint not null,
    open_batch text,
    head bytea,
    state bytea,
    created_at bigint not null,
    updated_at bigint not null
) with (fillfactor = 70);
create index toolyard_threads_by_space on toolyard_threads (space, id);

create table toolyard_messages (
    thread bytea not null,
    position bigint not null,
    id bytea,
    payload bytea not null,
    primary key (thread, position)
);
create index toolyard_messages_by_id on toolyard_messages (id) where id is not null;

create table toolyard_versions (
    thread bytea not null,
    version bigint not null,
    payload bytea not null,
    created_at bigint not null,
    primary key (thread, version)
);

create table toolyard_batches (
    id text collate "C" primary key,
    space bytea not null,
    thread bytea,
    idempotency_key bytea,
    fingerprint bytea,
    fence bigint not null,
    status text not null,
    -- Running: when the lease ends. Waiting: when an approval expires. Otherwise: when it finished.
    due_at bigint not null,
    cancel_requested bigint not null,
    -- What it takes to resume the batch. Erased when the batch finishes.
    plan bytea,
    answer bytea not null
);
create unique index toolyard_batches_by_key on toolyard_batches (idempotency_key) where idempotency_key is not null;
create index toolyard_batches_by_space on toolyard_batches (space, id);
create index toolyard_batches_by_thread on toolyard_batches (thread) where thread is not null;
create index toolyard_batches_open on toolyard_batches (space, id) where plan is not null;

-- How far each call of an open batch has come.
create table toolyard_steps (
    batch text collate "C" not null,
    position bigint not null,
    payload bytea not null,
    primary key (batch, position)
);

create table toolyard_once (
    key bytea primary key,
    -- Both are in the key's hash. They are here for an operator who must free or erase keys.
    tenant bytea not null,
    tool text not null,
    batch text collate "C" not null,
    holder bytea not null,
    started bigint not null,
    outcome bytea,
    expires_at bigint not null
);
create index toolyard_once_by_expiry on toolyard_once (expires_at);

create table toolyard_windows (
    key bytea primary key,
    admitted bigint not null,
    expires_at bigint not null
);

create table toolyard_hits (
    key bytea not null,
    number bigint not null,
    admitted_at bigint not null,
    expires_at bigint not null,
    primary key (key, number)
);
create index toolyard_hits_by_expiry on toolyard_hits (expires_at);

create table toolyard_items (
    id bytea primary key,
    -- The tenant's key, then each segment of the namespace followed by a zero byte.
    path bytea not null,
    key bytea not null,
    value bytea not null,
    revision bigint not null,
    -- The key of the model that made `vector`; empty until one has.
    embedded_by bytea not null,
    vector bytea,
    created_at bigint not null,
    updated_at bigint not null,
    expires_at bigint
);
create index toolyard_items_by_path on toolyard_items (path, updated_at);
create index toolyard_items_by_model on toolyard_items (embedded_by, path);
create index toolyard_items_by_expiry on toolyard_items (expires_at) where expires_at is not null;

create table toolyard_words (
    word bigint not null,
    path bytea not null,
    item bytea not null references toolyard_items on delete cascade,
    weight bigint not null,
    primary key (word, path, item)
);
create index toolyard_words_by_item on toolyard_words (item);

create table toolyard_tools (
    tenant bytea not null,
    name text not null,
    revision bigint not null,
    definition bytea not null,
    primary key (tenant, name)
);
