-- The same changes as in ../postgres/0004_history.sql, which explains them.

alter table toolyard_batches add column tenant blob;
alter table toolyard_batches add column user_id blob;
alter table toolyard_batches add column thread_name blob;
alter table toolyard_batches add column record blob;
alter table toolyard_batches add column marks text;
alter table toolyard_batches add column long_marks text;
drop index toolyard_batches_by_space;
create index toolyard_batches_by_space on toolyard_batches (space, id, marks);
create index toolyard_batches_by_tenant on toolyard_batches (tenant, id, marks, thread_name) where tenant is not null;
create index toolyard_batches_unmarked on toolyard_batches (id) where marks is null;

alter table toolyard_threads add column updated_minute integer not null default 0;
update toolyard_threads set updated_minute = updated_at / 60000;
create index toolyard_threads_by_update on toolyard_threads (space, updated_minute);

alter table toolyard_once add column space blob;
update toolyard_once set space = (select space from toolyard_batches where id = batch);
