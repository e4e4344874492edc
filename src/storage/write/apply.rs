//! The statements behind a group of writes.

use std::collections::HashSet;

use super::{BatchChange, BatchWrite, Steps, ThreadWrite, Write};
use crate::model::Key;
use crate::storage::Result;
use crate::storage::database::{Connection, Transaction};
use crate::storage::history::end_user;
use crate::storage::sql::{Param, Sql};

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
        .flat_map(|(index, write)| write.batches().map(move |batch| (index, write.fence.0, batch)))
        .collect();
    batches.sort_by_key(|(_, _, batch)| &batch.id);

    let (mut stale, mut inserts, mut steps, mut finished) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, fence, BatchWrite { id, change }) in batches {
        let id = id.as_str();
        let fenced = match change {
            BatchChange::Insert(new) => {
                steps.extend(step_rows(id, &new.steps));
                inserts.push((index, id, fence, new));
                continue;
            }
            BatchChange::Delete { expected } => {
                finished.push(id);
                Sql::new("delete from toolyard_batches where id = $1 and fence = $2")
                    .bind(id)
                    .bind(expected.0)
            }
            BatchChange::Steps { expected, steps: changed } => {
                steps.extend(step_rows(id, changed));
                // The lock keeps a takeover from reading the steps before this one is among them.
                Sql::new("update toolyard_batches set fence = fence where id = $1 and fence = $2")
                    .bind(id)
                    .bind(expected.0)
            }
            BatchChange::Update { expected, status, due_in, plan, answer, marks, record, steps: changed } => {
                steps.extend(step_rows(id, changed));
                finished.extend(status.is_finished().then_some(id));
                Sql::new(
                    "update toolyard_batches set fence = $3, status = $4, due_at = {now} + $5, answer = $6,
                       plan = case when $4 in ('running', 'waiting') then coalesce($7, plan) end,
                       marks = coalesce($8, marks), long_marks = case when $8 is null then long_marks else $9 end,
                       record = coalesce($10, record)
                     where id = $1 and fence = $2",
                )
                .bind(id)
                .bind(expected.0)
                .bind(fence)
                .bind(status.as_str())
                .bind(*due_in)
                .bind(answer)
                .bind(plan.as_ref()).bind(marks.as_ref().map(|marks| marks.short.as_str())).bind(marks.as_ref().and_then(|marks| marks.long.as_deref())).bind(record.as_ref())
            }
        };
        if connection.execute(&fenced).await? == 0 {
            stale.push(index);
        }
    }
    if !stale.is_empty() {
        return Ok(stale);
    }
    let upsert = "insert into toolyard_steps (batch, position, payload) {rows}
                  on conflict (batch, position) do update set payload = excluded.payload";
    insert_all(connection, upsert, &steps).await?;
    for id in finished {
        connection.execute(&Sql::new("delete from toolyard_steps where batch = $1").bind(id)).await?;
    }
    if !inserts.is_empty() {
        let owners: Vec<_> =
            inserts.iter().map(|(.., new)| (new.space.key(&[]), end_user(&new.space))).collect();
        let rows = inserts.iter().zip(&owners).map(|((_, id, fence, new), (space, (tenant, user)))| {
            [
                (*id).into(),
                space.into(),
                new.thread.as_ref().into(),
                new.idempotency_key.as_ref().into(),
                new.fingerprint.as_ref().into(),
                (*fence).into(),
                new.status.as_str().into(),
                new.due_in.into(),
                new.plan.as_ref().into(),
                (&new.answer).into(),
                tenant.as_ref().into(),
                (*user).into(),
                (&new.record).into(),
                new.marks.short.as_str().into(),
                new.marks.long.as_deref().into(),
            ]
        });
        // Without the `where`, SQLite would read `on` as part of a join.
        let insert = Sql::with_rows(
            "with given (id, space, thread, key, fingerprint, fence, status, due_in, plan, answer,
                         tenant, user_id, record, marks, long_marks) as ({rows})
             insert into toolyard_batches
               (id, space, thread, idempotency_key, fingerprint, fence, status, due_at, cancel_requested, plan, answer,
                tenant, user_id, record, marks, long_marks)
             select id, space, thread, key, fingerprint, fence, status, {now} + due_in, 0, plan, answer,
               tenant, user_id, record, marks, long_marks from given
             where true on conflict do nothing returning id",
            rows,
        );
        let written: HashSet<String> =
            connection.fetch(&insert).await?.iter_mut().map(|row| row.take()).collect::<Result<_>>()?;
        stale.extend(inserts.iter().filter(|(_, id, ..)| !written.contains(*id)).map(|(index, ..)| *index));
    }
    Ok(stale)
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
