//! The statements that write a group's threads and batches. Each returns the key or id of every row that it wrote.

use super::{BatchChange, BatchWrite, Fence, NewBatch, ThreadWrite};
use crate::model::Key;
use crate::storage::history::EndUser;
use crate::storage::sql::{Param, Sql};

/// A change, with the index and the fence of its write.
pub type Placed<'a, Change> = (usize, Fence, &'a Change);

/// A statement, and for each of its rows the index of a write, which is stale unless these bytes are returned.
pub type Attempt<'a> = (Sql<'a>, Vec<(usize, &'a [u8])>);

fn attempt<'a, const N: usize>(
    statement: &'static str,
    rows: impl Iterator<Item = (usize, &'a [u8], [Param<'a>; N])>,
) -> Attempt<'a> {
    let (targets, rows): (Vec<_>, Vec<_>) = rows.map(|(index, name, row)| ((index, name), row)).unzip();
    (Sql::with_rows(statement, rows), targets)
}

/// An upsert always finds its rows by the index, whatever the planner believes of the table's size.
pub fn upsert_threads<'a>(threads: &[Placed<'a, ThreadWrite>]) -> Attempt<'a> {
    let rows = threads.iter().map(|&(index, fence, thread)| {
        let row = [
            (&thread.key).into(),
            (&thread.space).into(),
            thread.id.as_bytes().into(),
            fence.0.into(),
            thread.expected.0.into(),
            thread.version.into(),
            thread.open_batch.as_deref().into(),
            thread.head.as_ref().into(),
            thread.state.as_ref().into(),
            thread.at.into(),
            thread.at.into(),
            (thread.at / 60_000).into(),
        ];
        (index, thread.key.0.as_slice(), row)
    });
    // A row that was inserted where one was expected belongs to a deleted thread.
    let upsert = "insert into toolyard_threads as t
           (key, space, id, fence, expected_fence, version, open_batch, head, state, created_at, updated_at, updated_minute)
           {rows}
         on conflict (key) do update set
           fence = excluded.fence, version = excluded.version, open_batch = excluded.open_batch,
           head = coalesce(excluded.head, t.head), state = coalesce(excluded.state, t.state),
           updated_at = excluded.updated_at, updated_minute = excluded.updated_minute
         where t.fence = excluded.expected_fence
         returning case when expected_fence = 0 then key end";
    attempt(upsert, rows)
}

/// An upsert, as for threads. The expected fence rides in `cancel_requested`, and a row that is inserted has no space.
pub fn update_batches<'a>(batches: &[Placed<'a, BatchWrite>]) -> Attempt<'a> {
    let rows = batches.iter().filter_map(|&(index, fence, BatchWrite { id, change })| {
        let BatchChange::Update { expected, status, due_in, plan, answer, marks, record, .. } = change else {
            return None;
        };
        let (short, long) = marks.as_ref().map(|marks| (marks.short.as_str(), marks.long.as_deref())).unzip();
        let row = [
            id.as_str().into(),
            (&[][..]).into(),
            fence.0.into(),
            status.as_str().into(),
            (*due_in).into(),
            expected.0.into(),
            plan.as_ref().into(),
            answer.into(),
            record.as_ref().into(),
            short.into(),
            long.flatten().into(),
        ];
        Some((index, id.as_bytes(), row))
    });
    let upsert = "insert into toolyard_batches as b
           (id, space, fence, status, due_at, cancel_requested, plan, answer, record, marks, long_marks) {rows}
         on conflict (id) do update set
           fence = excluded.fence, status = excluded.status, due_at = {now} + excluded.due_at, answer = excluded.answer,
           plan = case when excluded.status in ('running', 'waiting') then coalesce(excluded.plan, b.plan) end,
           record = coalesce(excluded.record, b.record), marks = coalesce(excluded.marks, b.marks),
           long_marks = case when excluded.marks is null then b.long_marks else excluded.long_marks end
         where b.fence = excluded.cancel_requested
         returning case when length(space) > 0 then id end";
    attempt(upsert, rows)
}

/// A new batch, and the columns that follow from it.
pub struct NewRow<'a> {
    index: usize,
    fence: Fence,
    id: &'a str,
    new: &'a NewBatch,
    space: Key,
    thread: Option<Key>,
    owner: EndUser<'a>,
}

pub fn new_rows<'a>(batches: &[Placed<'a, BatchWrite>]) -> Vec<NewRow<'a>> {
    let row = |&(index, fence, BatchWrite { id, change }): &Placed<'a, BatchWrite>| {
        let BatchChange::Insert(new) = change else { return None };
        let (space, thread) = (new.space.key(&[]), new.thread.as_ref().map(|id| new.space.thread_key(id)));
        Some(NewRow {
            index,
            fence,
            id,
            new,
            space,
            thread,
            owner: EndUser::of(&new.space, new.thread.as_deref()),
        })
    };
    batches.iter().filter_map(row).collect()
}

pub fn insert_batches<'a>(batches: &'a [NewRow]) -> Attempt<'a> {
    let rows = batches.iter().map(|NewRow { index, fence, id, new, space, thread, owner }| {
        let row = [
            (*id).into(),
            space.into(),
            thread.as_ref().into(),
            new.idempotency_key.as_ref().into(),
            new.fingerprint.as_ref().into(),
            fence.0.into(),
            new.status.as_str().into(),
            new.due_in.into(),
            new.plan.as_ref().into(),
            (&new.answer).into(),
            owner.tenant.as_ref().into(),
            owner.id.into(),
            owner.thread_name.as_ref().into(),
            (&new.record).into(),
            new.marks.short.as_str().into(),
            new.marks.long.as_deref().into(),
        ];
        (*index, id.as_bytes(), row)
    });
    // Without the `where`, SQLite would read `on` as part of a join.
    let insert = "with given (id, space, thread, key, fingerprint, fence, status, due_in, plan, answer,
                     tenant, user_id, thread_name, record, marks, long_marks) as ({rows})
         insert into toolyard_batches
           (id, space, thread, idempotency_key, fingerprint, fence, status, due_at, cancel_requested, plan, answer,
            tenant, user_id, thread_name, record, marks, long_marks)
         select id, space, thread, key, fingerprint, fence, status, {now} + due_in, 0, plan, answer,
           tenant, user_id, thread_name, record, marks, long_marks from given
         where true on conflict do nothing returning id";
    attempt(insert, rows)
}
