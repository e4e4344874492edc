//! What a helper process does with an isolated query.

use super::isolated::{IsolatedQuery, Query};
use super::sqlite::{self, SqliteDriver};
use super::table::spill;
use super::{Access, Driver, Failure, Job, Table, database_error};
use crate::helper;
use crate::model::{CallError, ErrorCode};

impl IsolatedQuery {
    pub async fn run(self) -> Result<Table, CallError> {
        let (sender, mut spilled) = spill();
        let mut table = Table::new(self.room.rows, self.room.bytes, self.spills.then_some(sender));
        let driver = SqliteDriver::in_helper(&self.file, self.spills);
        let query = async {
            let job = Job { access: Access::Guarded, settings: Vec::new(), table: &mut table };
            let ran = match &self.query {
                Query::Verbatim(query) => driver.run_verbatim(query, job).await,
                Query::Statements(statements, args) => driver.run(statements, args, job).await,
            };
            table.close();
            ran
        };
        let send_rows = async {
            while let Some(rows) = spilled.next_rows().await
                && helper::send_part(&rows).is_ok()
            {}
        };
        match tokio::join!(query, send_rows).0 {
            Ok(()) => Ok(table),
            Err(Failure::Call(error)) => Err(error),
            Err(Failure::Database(sqlx::Error::Database(error))) => Err(sqlite::explain(&*error)),
            Err(Failure::Database(sqlx::Error::Io(_))) => {
                Err(ErrorCode::Unavailable.error("The database is unavailable."))
            }
            Err(Failure::Database(error) | Failure::PartlyApplied(error)) => {
                Err(database_error(error.to_string()))
            }
            Err(Failure::InDoubt) => Err(CallError::outcome_unknown()),
        }
    }
}
