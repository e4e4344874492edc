//! A model's or a tenant's queries on SQLite. One call of `instr` or `like` can run for hours and cannot be
//! interrupted, and a row can be gigabytes wide, so they run in a helper.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::table::Room;
use super::{Failure, Statement, Table};
use crate::helper;
use crate::json::Object;
use crate::model::CallError;

#[derive(Serialize, Deserialize)]
pub struct IsolatedQuery {
    pub(super) file: PathBuf,
    pub(super) query: Query,
    pub(super) room: Room,
    pub(super) spills: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Query {
    Verbatim(String),
    Statements(Vec<Statement>, Object),
}

pub(super) async fn run(file: &Path, query: Query, table: &mut Table) -> Result<(), Failure> {
    let _place = helper::PLACES.take().await;
    let job = IsolatedQuery { file: file.to_owned(), query, room: table.room, spills: table.spill.is_some() };
    let spill = table.spill.as_ref();
    let pass_on = |rows: Vec<Vec<Value>>| async move {
        for row in rows {
            if let Some(spill) = spill {
                spill.send(row).await;
            }
        }
    };
    let filled: Result<Table, CallError> =
        helper::ask_in_parts("sqlite", &job, pass_on).await.map_err(CallError::from)?;
    let filled = filled?;
    (table.columns, table.rows, table.truncated) = (filled.columns, filled.rows, filled.truncated);
    Ok(())
}
