use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Ready;
use crate::config_text::{Place, Problem};
use crate::json;
use crate::model::{CallError, Effect, FileRef, Outcome, Output};
use crate::source::files::{FileError, FilePath, FileSource, Folder};
use crate::source::sql::{self, Spilled, SqlSource, Table};
use crate::tool::{Body, Built, Invocation, Resources};

/// With `save_as`, the file has every row and the model needs only a taste of them.
const PREVIEW_ROWS: usize = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlToolkit {
    source: String,
    /// A `files` source. With one, `sql_query` can save all its rows as CSV.
    export_to: Option<String>,
}

struct Tables(Arc<SqlSource>);
struct Describe(Arc<SqlSource>);
struct Query {
    source: Arc<SqlSource>,
    export_to: Option<Arc<FileSource>>,
}

impl SqlToolkit {
    pub fn build(&self, resources: &Resources, at: &Place) -> Result<Vec<Ready>, Problem> {
        let source = resources.sources.sql(&self.source, &at.child("source"))?;
        let export_to = self
            .export_to
            .as_ref()
            .map(|name| resources.sources.files(name, &at.child("export_to")))
            .transpose()?;
        let description = format!(
            "Run one read-only {} query. It returns at most {} rows, so aggregate or filter in the query.",
            source.dialect.name(),
            source.max_rows,
        );
        let mut params = json!({"query": {"type": "string", "maxLength": 100_000, "description": "One SELECT, WITH, VALUES or EXPLAIN statement."}});
        let mut query = Built::new(Query { source: Arc::clone(&source), export_to }, Effect::Read);
        if let Some(files) = &self.export_to {
            params["save_as"] = json!({"type": "string", "required": false, "description": "A path such as sales.csv. All the rows are saved there."});
            query = query.reaching(files, Some("save_as"), true);
        }
        let tables = json!({"tables": {"type": "array", "items": "string", "minItems": 1, "maxItems": 50, "description": "Names from sql_tables."}});
        let describes =
            "Show the columns, types, keys and comments of some tables. Use it before writing a query.";
        Ok(vec![
            Ready::own(
                "sql_tables",
                "List the database's tables and views.",
                json!({}),
                Built::new(Tables(Arc::clone(&source)), Effect::Read),
            ),
            Ready::own("sql_describe", describes, tables, Built::new(Describe(source), Effect::Read)),
            Ready::own("sql_query", &description, params, query).with_code_in("query"),
        ])
    }
}

#[async_trait]
impl Body for Tables {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        self.0.tables(&call.scope()).await.map(Output::of)
    }
}

#[async_trait]
impl Body for Describe {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        #[derive(Deserialize)]
        struct Args {
            tables: Vec<String>,
        }
        self.0.describe(&call.typed_args::<Args>()?.tables, &call.scope()).await.map(Output::of)
    }
}

#[async_trait]
impl Body for Query {
    async fn run(&self, call: &Invocation<'_>) -> Outcome {
        #[derive(Deserialize)]
        struct Args {
            query: String,
            save_as: Option<String>,
        }
        let Args { query, save_as } = call.typed_args()?;
        let max_bytes = call.facts.limits.result.bytes() / 2;
        let Some((path, files)) = save_as.filter(|path| !path.is_empty()).zip(self.export_to.as_ref()) else {
            let mut table = Table::new(self.source.max_rows, max_bytes, None);
            self.source.query(&query, &call.scope(), &mut table).await?;
            return Ok(present(table, None, call.room()));
        };

        let (location, path) = (files.locate_for(call.facts)?, FilePath::parse(&path)?);
        let ((spill, rows), (complete, completed)) = (sql::spill(), oneshot::channel());
        let mut table = Table::new(self.source.max_rows.min(PREVIEW_ROWS), max_bytes, Some(spill));
        let read = async {
            self.source.query(&query, &call.scope(), &mut table).await?;
            table.close();
            Ok::<_, CallError>(complete.send(()))
        };
        let write = async {
            let _turn = location.write_turn().await;
            Ok(location.work(move |folder| write_csv(folder, &path, rows, completed)).await?)
        };
        let (_, saved) = tokio::try_join!(read, write)?;
        Ok(present(table, Some(saved), call.max_chars))
    }
}

/// The content drops whole rows to fit, where truncation would cut the JSON and lose `truncated` with it.
fn present(table: Table, saved: Option<(FileRef, u64)>, max_chars: usize) -> Output {
    let describe = |rows: &[Vec<Value>]| {
        let mut result = json!({"columns": table.columns, "rows": rows, "truncated": table.truncated || rows.len() < table.rows.len()});
        if let Some((file, rows)) = &saved {
            (result["saved_as"], result["rows_saved"]) = (format!(".{}", file.path).into(), (*rows).into());
        }
        result
    };
    let mut size = json::size(&describe(&[]));
    let fitting = table.rows.iter().take_while(|row| {
        size += json::size(row) + 1;
        size <= max_chars
    });
    let fitting = fitting.count().max(1).min(table.rows.len());
    let output = Output::of(describe(&table.rows)).with_text(describe(&table.rows[..fitting]).to_string());
    Output { files: saved.iter().map(|(file, _)| file.clone()).collect(), ..output }
}

/// Gives the file, and how many rows it has below its header. The file appears only if the query completes.
fn write_csv(
    folder: &Folder,
    path: &FilePath,
    mut rows: Spilled,
    completed: oneshot::Receiver<()>,
) -> Result<(FileRef, u64), FileError> {
    let invalid = |error: &dyn std::error::Error| FileError::Invalid(error.to_string());
    let mut draft = folder.draft(path)?;
    let mut count = 0;
    while let Some(chunk) = tokio::runtime::Handle::current().block_on(rows.next_rows()) {
        count += chunk.len() as u64;
        let mut csv = csv::Writer::from_writer(Vec::new());
        for row in chunk {
            csv.write_record(row.iter().map(csv_field)).map_err(|error| invalid(&error))?;
        }
        draft.append(&csv.into_inner().map_err(|error| invalid(&error))?)?;
    }
    completed.blocking_recv().map_err(|error| invalid(&error))?;
    Ok((draft.commit()?, count.saturating_sub(1)))
}

/// Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers and phone numbers do not.
fn csv_field(value: &Value) -> String {
    let is_formula = |text: &str| match text.trim_start_matches(['\t', '\r']).split_at_checked(1) {
        Some(("=", rest)) => !rest.is_empty(),
        Some(("+" | "-" | "@", rest)) => rest.contains(['(', '|', '!']) && rest.contains(char::is_alphabetic),
        _ => false,
    };
    match value {
        Value::Null => String::new(),
        Value::String(text) if is_formula(text) => format!("'{text}"),
        other => json::as_text(other).into_owned(),
    }
}
