//! How far one call has come.

use crate::policy::{self, Ending, Finished, Journal, Wait};

#[derive(Clone, Default)]
pub struct Progress {
    pub stage: Stage,
    pub journal: Journal,
    /// The capped tools that it has started, itself or through nested calls.
    pub counted: Vec<String>,
    /// It has become a job, which its batch still waits for. This is not stored: after a crash, the job just goes on.
    pub is_with_job: bool,
}

#[derive(Clone, Default)]
pub enum Stage {
    /// It may start from its top: all that must not be repeated is in its journal.
    #[default]
    NotStarted,
    /// Its intent to write is stored, so it will never be started again.
    Started,
    /// It waits for what its journal says.
    Suspended,
    /// One of those waits has ended.
    Resolved,
    Finished(Box<Finished>),
}

impl Progress {
    pub fn is_finished(&self) -> bool {
        matches!(self.stage, Stage::Finished(_))
    }

    /// The waits that it is stopped at, by path.
    pub fn open_waits(&self) -> impl Iterator<Item = (&str, &Wait)> {
        let waits = matches!(self.stage, Stage::Suspended | Stage::Resolved).then(|| self.journal.waits());
        waits.into_iter().flatten().filter(|(_, wait)| wait.ended.is_none())
    }

    pub fn end_wait(&mut self, path: &str, ending: Ending) {
        self.journal.end_wait(path, ending);
        self.stage = Stage::Resolved;
    }

    /// The approval of the model's call itself, and not of one below it.
    pub fn own_approval(&self) -> Option<&Wait> {
        Some(&self.journal).filter(|journal| !journal.is_empty())?.wait(&policy::approval_path(""))
    }

    pub fn started_a_write(&self) -> bool {
        match &self.stage {
            Stage::Started => true,
            Stage::Finished(finished) => finished.started_a_write,
            Stage::NotStarted | Stage::Suspended | Stage::Resolved => self.journal.has_writes(),
        }
    }
}

/// When the first of these calls' waits expires. `None` if none waits.
pub fn first_expiry(calls: &[Progress]) -> Option<i64> {
    calls.iter().flat_map(Progress::open_waits).map(|(_, wait)| wait.expires_at).min()
}

/// For each call, whether it is to stay as it is for now.
///
/// The model's gated calls run together, after the last decision on them, which is the one that brings the secrets.
pub fn held_back(calls: &[Progress]) -> Vec<bool> {
    let is_undecided = |call: &Progress| call.own_approval().is_some_and(|approval| approval.ended.is_none());
    let some_are_undecided =
        calls.iter().any(|call| matches!(call.stage, Stage::Suspended) && is_undecided(call));
    let is_held = |call: &Progress| match call.stage {
        Stage::Suspended => true,
        Stage::Resolved => {
            some_are_undecided && call.journal.waits().all(|(path, _)| path == policy::approval_path(""))
        }
        _ => false,
    };
    calls.iter().map(is_held).collect()
}

pub fn can_go_on(calls: &[Progress]) -> bool {
    let is_ready = |(call, is_held): (&Progress, bool)| matches!(call.stage, Stage::Resolved) && !is_held;
    first_expiry(calls).is_none() || calls.iter().zip(held_back(calls)).any(is_ready)
}
