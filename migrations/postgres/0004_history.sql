-- A row for each call would cost a batch more than all else that it stores, so calls are found through their batches.
alter table toolyard_batches
    -- Of an end user's batch alone: the hash of the tenant, the user's id, and the hash of its thread's id.
    add column tenant bytea,
    add column user_id bytea,
    add column thread_name bytea,
    -- The caller, and the calls' arguments.
    add column record bytea,
    -- Each call's tool, outcome and duration, as `storage/history/marks.rs` writes them. Null until an older row is read again.
    add column marks text,
    -- The same, where that is too long for an index.
    add column long_marks text;
drop index toolyard_batches_by_space;
create index toolyard_batches_by_space on toolyard_batches (space, id) include (marks);
create index toolyard_batches_by_tenant on toolyard_batches (tenant, id) include (marks, thread_name) where tenant is not null;
create index toolyard_batches_unmarked on toolyard_batches (id) where marks is null;

-- An index on `updated_at` itself would have to be written at every update.
alter table toolyard_threads add column updated_minute bigint not null default 0;
update toolyard_threads set updated_minute = updated_at / 60000;
create index toolyard_threads_by_update on toolyard_threads (space, updated_minute);

-- Of the batch that took the key, so that an end user's results can be erased.
alter table toolyard_once add column space bytea;
update toolyard_once set space = (select space from toolyard_batches where id = batch);
