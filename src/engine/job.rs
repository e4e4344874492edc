//! A job's way: the last steps of the pipeline, in a task of its own.

use super::batch::{Job, Stop};
use super::progress::Progress;
use super::service::Engine;
use super::steps::commit::commit;
use super::steps::reduce::reduce;
use super::steps::run::run;
use crate::storage::Fenced;

/// If storage fails or someone else takes the job, it is in the ledger, and goes on from there.
pub fn launch(engine: &Engine, Job { mut batch, origin, seat, hand_back }: Job) {
    let shared = engine.shared();
    drop(engine.to_completion(async move {
        let (engine, _seat) = (&shared, seat);
        let Fenced::Applied(stop) = run(engine, &mut batch, &origin, launch).await? else { return Ok(()) };
        let has_result = stop == Stop::Settled && batch.progress.iter().all(Progress::is_finished);
        let left_here = if has_result { hand_back.send(batch).err() } else { Some(batch) };
        let Some(mut batch) = left_here else { return Ok(()) };
        let conclusion = reduce(&mut batch, &stop);
        commit(&engine.storage, batch, conclusion, &origin).await.map(drop)
    }));
}
