//! Takes a group of writes through one transaction.

use super::statements::{self, Placed};
use super::{BatchChange, BatchWrite, NewBatch, ThreadWrite, Write};
use crate::storage::Result;
use crate::storage::database::{Connection, Transaction};
use crate::storage::queue::Turn;
use crate::storage::sql::{Param, Sql};

/// Commits every write, or else none and gives the indexes of those that were stale. No two share a thread.
pub async fn all_or_none(
    mut transaction: Transaction,
    writes: &[&Write],
    turn: Option<Turn>,
) -> Result<Vec<usize>> {
    let stale = apply(&mut transaction.connection, writes).await?;
    if stale.is_empty() {
        // The next group can do its work while this one waits for the disk.
        drop(turn);
        transaction.commit().await?;
    } else {
        transaction.rollback().await;
    }
    Ok(stale)
}

async fn apply(connection: &mut Connection, writes: &[&Write]) -> Result<Vec<usize>> {
    let placed = || writes.iter().enumerate().map(|(index, write)| (index, write.fence, write));
    let mut threads: Vec<_> =
        placed().filter_map(|(index, fence, write)| Some((index, fence, write.thread.as_ref()?))).collect();
    let mut batches: Vec<_> = placed()
        .flat_map(|(index, fence, write)| write.batches().map(move |batch| (index, fence, batch)))
        .collect();
    // Locking in one order on every replica keeps groups from waiting for each other.
    threads.sort_by_key(|(_, _, thread)| thread.key);
    batches.sort_by_key(|(_, _, batch)| &batch.id);

    let mut stale = move_fences(connection, &threads, &batches).await?;
    if stale.is_empty() {
        stale = check_fences(connection, &batches).await?;
    }
    if !stale.is_empty() {
        return Ok(stale);
    }
    write_steps(connection, &batches).await?;
    for (index, write) in writes.iter().enumerate() {
        for also in &write.also {
            if !also.apply(connection).await? {
                stale.push(index);
            }
        }
    }
    if stale.is_empty() {
        write_transcripts(connection, &threads).await?;
    }
    Ok(stale)
}

/// Only the first statement that finds stale writes names them, since those may have got in the way of others.
async fn move_fences(
    connection: &mut Connection,
    threads: &[Placed<'_, ThreadWrite>],
    batches: &[Placed<'_, BatchWrite>],
) -> Result<Vec<usize>> {
    let new = statements::new_rows(batches);
    let (sql, targets): (Vec<_>, Vec<_>) = [
        statements::upsert_threads(threads),
        statements::update_batches(batches),
        statements::insert_batches(&new),
    ]
    .into_iter()
    .unzip();
    let written = connection.write_together(&sql).await?;
    let mut stale = targets.iter().zip(&written).map(|(targets, written)| {
        targets.iter().filter(|(_, row)| !written.contains(*row)).map(|(index, _)| *index).collect::<Vec<_>>()
    });
    Ok(stale.find(|stale| !stale.is_empty()).unwrap_or_default())
}

/// For the changes that give their batch no new fence.
async fn check_fences(connection: &mut Connection, batches: &[Placed<'_, BatchWrite>]) -> Result<Vec<usize>> {
    let mut stale = Vec::new();
    for (index, _, BatchWrite { id, change }) in batches {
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
    Ok(stale)
}

async fn write_steps(connection: &mut Connection, batches: &[Placed<'_, BatchWrite>]) -> Result<()> {
    let mut rows = Vec::<[Param; 3]>::new();
    for (_, _, BatchWrite { id, change }) in batches {
        if let BatchChange::Insert(NewBatch { steps, .. })
        | BatchChange::Update { steps, .. }
        | BatchChange::Steps { steps, .. } = change
        {
            rows.extend(
                steps
                    .iter()
                    .map(|(position, payload)| [id.as_str().into(), (*position).into(), payload.into()]),
            );
        }
    }
    let upsert = "insert into toolyard_steps (batch, position, payload) {rows}
                  on conflict (batch, position) do update set payload = excluded.payload";
    for sql in in_pieces(connection, upsert, &rows) {
        connection.execute(&sql).await?;
    }
    Ok(())
}

async fn write_transcripts(connection: &mut Connection, threads: &[Placed<'_, ThreadWrite>]) -> Result<()> {
    let (mut messages, mut versions) = (Vec::<[Param; 4]>::new(), Vec::<[Param; 4]>::new());
    for (_, _, thread) in threads {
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

    let mut inserts = in_pieces(
        connection,
        "insert into toolyard_versions (thread, version, payload, created_at) {rows}",
        &versions,
    );
    inserts.extend(in_pieces(
        connection,
        "insert into toolyard_messages (thread, position, id, payload) {rows}",
        &messages,
    ));
    for pair in inserts.chunks(2) {
        connection.write_together(pair).await?;
    }
    Ok(())
}

fn in_pieces<'a, const N: usize>(
    connection: &Connection,
    insert: &'static str,
    rows: &[[Param<'a>; N]],
) -> Vec<Sql<'a>> {
    rows.chunks(connection.rows_per_statement())
        .map(|rows| Sql::with_rows(insert, rows.iter().copied()))
        .collect()
}
