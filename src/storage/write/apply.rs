//! The statements behind a group of writes.

use std::collections::HashSet;

use super::{BatchChange, BatchWrite, Fence, NewBatch, Steps, ThreadWrite, Write};
use crate::model::Key;
use crate::storage::Result;
use crate::storage::database::{Connection, Transaction};
use crate::storage::history::end_user;
use crate::storage::sql::{Param, Row, Sql};

/// Commits every write, or else none and gives the indexes of those that were stale. No two share a thread.
pub async fn all_or_none(mut transaction: Transaction, writes: &[&Write]) -> Result<Vec<usize>> {
    let connection = &mut transaction.connection;
    let mut stale = write_threads(connection, writes).await?;
    if stale.is_empty() {
        stale = write_batches(connection, writes).await?;
    }
    if stale.is_empty() {
        for (index, write) in writes.iter().enumerate() {
            for also in &write.also {
                if !also.apply(connection).await? {
                    stale.push(index);
                }
            }
        }
    }
    if stale.is_empty() {
        let threads: Vec<_> = writes.iter().filter_map(|write| write.thread.as_ref()).collect();
        write_transcripts(connection, &threads).await?;
        transaction.commit().await?;
    } else {
        transaction.rollback().await;
    }
    Ok(stale)
}

/// An upsert always finds its rows by the index, whatever the planner believes of the table's size.
async fn write_threads(connection: &mut Connection, writes: &[&Write]) -> Result<Vec<usize>> {
    let mut threads: Vec<_> = (writes.iter().enumerate())
        .filter_map(|(index, write)| Some((index, write.fence, write.thread.as_ref()?)))
        .collect();
    if threads.is_empty() {
        return Ok(Vec::new());
    }
    // One order of locking on every replica rules out deadlocks.
    threads.sort_by_key(|(_, _, thread)| thread.key);
    let rows = threads.iter().map(|(_, fence, thread)| {
        [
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
        ]
    });
    let upsert = Sql::with_rows(
        "insert into toolyard_threads as t
           (key, space, id, fence, expected_fence, version, open_batch, head, state, created_at, updated_at, updated_minute)
           {rows}
         on conflict (key) do update set
           fence = excluded.fence, version = excluded.version, open_batch = excluded.open_batch,
           head = coalesce(excluded.head, t.head), state = coalesce(excluded.state, t.state),
           updated_at = excluded.updated_at, updated_minute = excluded.updated_minute
         where t.fence = excluded.expected_fence
         returning key, expected_fence",
        rows,
    );
    let mut written = HashSet::new();
    for mut row in connection.fetch(&upsert).await? {
        // A row that was inserted where one was expected belongs to a deleted thread.
        if let (key, 0) = (row.take::<Key>()?, row.take::<i64>()?) {
            written.insert(key);
        }
    }
    Ok(threads
        .iter()
        .filter(|(_, _, thread)| !written.contains(&thread.key))
        .map(|(index, ..)| *index)
        .collect())
}

async fn write_batches(connection: &mut Connection, writes: &[&Write]) -> Result<Vec<usize>> {
    let mut batches: Vec<_> = (writes.iter().enumerate())
        .flat_map(|(index, write)| write.batches().map(move |batch| (index, write.fence, batch)))
        .collect();
    batches.sort_by_key(|(_, _, batch)| &batch.id);

    let (mut stale, mut steps) = (Vec::new(), Vec::new());
    for (index, _, BatchWrite { id, change }) in &batches {
        let (BatchChange::Delete { expected } | BatchChange::Steps { expected, .. }) = change else {
            continue;
        };
        // The update's lock keeps a takeover from reading the steps before these are among them.
        let statement = if matches!(change, BatchChange::Delete { .. }) {
            "delete from toolyard_batches"
        } else {
            "update toolyard_batches set fence = fence"
        };
        let fenced =
            Sql::new(statement).then(" where id = $1 and fence = $2").bind(id.as_str()).bind(expected.0);
        stale.extend((connection.execute(&fenced).await? == 0).then_some(*index));
    }
    stale.extend(update_batches(connection, &batches).await?);
    if !stale.is_empty() {
        return Ok(stale);
    }
    for (_, _, BatchWrite { id, change }) in &batches {
        if let BatchChange::Insert(NewBatch { steps: rows, .. })
        | BatchChange::Update { steps: rows, .. }
        | BatchChange::Steps { steps: rows, .. } = change
        {
            steps.extend(step_rows(id, rows));
        }
    }
    let upsert = "insert into toolyard_steps (batch, position, payload) {rows}
                  on conflict (batch, position) do update set payload = excluded.payload";
    insert_all(connection, upsert, &steps).await?;
    insert_batches(connection, &batches).await
}

/// A change to a batch, with the place and the fence of its write.
type Placed<'a> = (usize, Fence, &'a BatchWrite);

/// Runs a statement that gives the id of each batch that it wrote. The rest are stale.
async fn unwritten<const N: usize>(
    connection: &mut Connection,
    statement: &'static str,
    rows: Vec<(usize, &str, [Param<'_>; N])>,
) -> Result<Vec<usize>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let mut written = connection.fetch(&Sql::with_rows(statement, rows.iter().map(|(.., row)| *row))).await?;
    let written: HashSet<Option<String>> = written.iter_mut().map(Row::take).collect::<Result<_>>()?;
    Ok(rows
        .into_iter()
        .filter(|(_, id, _)| !written.contains(&Some((*id).to_owned())))
        .map(|(index, ..)| index)
        .collect())
}

/// An upsert, as for threads. The expected fence rides in `cancel_requested`, and a row that is inserted has no space.
async fn update_batches(connection: &mut Connection, batches: &[Placed<'_>]) -> Result<Vec<usize>> {
    let rows = batches.iter().filter_map(|(index, fence, BatchWrite { id, change })| {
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
        Some((*index, id.as_str(), row))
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
    unwritten(connection, upsert, rows.collect()).await
}

async fn insert_batches(connection: &mut Connection, batches: &[Placed<'_>]) -> Result<Vec<usize>> {
    let new = batches.iter().filter_map(|(index, fence, BatchWrite { id, change })| {
        let BatchChange::Insert(new) = change else { return None };
        Some((*index, id.as_str(), fence, new, new.space.key(&[]), end_user(&new.space)))
    });
    let new: Vec<_> = new.collect();
    let rows = new.iter().map(|(index, id, fence, new, space, (tenant, user))| {
        let row = [
            (*id).into(),
            space.into(),
            new.thread.as_ref().into(),
            new.idempotency_key.as_ref().into(),
            new.fingerprint.as_ref().into(),
            fence.0.into(),
            new.status.as_str().into(),
            new.due_in.into(),
            new.plan.as_ref().into(),
            (&new.answer).into(),
            tenant.as_ref().into(),
            (*user).into(),
            (&new.record).into(),
            new.marks.short.as_str().into(),
            new.marks.long.as_deref().into(),
        ];
        (*index, *id, row)
    });
    // Without the `where`, SQLite would read `on` as part of a join.
    let insert = "with given (id, space, thread, key, fingerprint, fence, status, due_in, plan, answer,
                     tenant, user_id, record, marks, long_marks) as ({rows})
         insert into toolyard_batches
           (id, space, thread, idempotency_key, fingerprint, fence, status, due_at, cancel_requested, plan, answer,
            tenant, user_id, record, marks, long_marks)
         select id, space, thread, key, fingerprint, fence, status, {now} + due_in, 0, plan, answer,
           tenant, user_id, record, marks, long_marks from given
         where true on conflict do nothing returning id";
    unwritten(connection, insert, rows.collect()).await
}

fn step_rows<'a>(batch: &'a str, steps: &'a Steps) -> impl Iterator<Item = [Param<'a>; 3]> {
    steps.iter().map(move |(position, payload)| [batch.into(), (*position).into(), payload.into()])
}

async fn write_transcripts(connection: &mut Connection, threads: &[&ThreadWrite]) -> Result<()> {
    let (mut messages, mut versions) = (Vec::<[Param; 4]>::new(), Vec::<[Param; 4]>::new());
    for thread in threads {
        let key = Param::from(&thread.key);
        if !thread.removed.is_empty() {
            let positions = crate::json::to_string(&thread.removed);
            let delete =
                Sql::new("delete from toolyard_messages where thread = $2 and position in {numbers in $1}");
            connection.execute(&delete.bind(positions.as_str()).bind(key)).await?;
        }
        messages.extend(
            thread.added.iter().map(|m| [key, m.position.into(), m.id.as_ref().into(), (&m.payload).into()]),
        );
        versions.extend(
            thread
                .history
                .iter()
                .map(|payload| [key, thread.version.into(), payload.into(), thread.at.into()]),
        );
    }
    insert_all(connection, "insert into toolyard_messages (thread, position, id, payload) {rows}", &messages)
        .await?;
    insert_all(
        connection,
        "insert into toolyard_versions (thread, version, payload, created_at) {rows}",
        &versions,
    )
    .await
}

async fn insert_all<const N: usize>(
    connection: &mut Connection,
    insert: &'static str,
    rows: &[[Param<'_>; N]],
) -> Result<()> {
    for rows in rows.chunks(connection.rows_per_statement()) {
        connection.execute(&Sql::with_rows(insert, rows.iter().copied())).await?;
    }
    Ok(())
}
