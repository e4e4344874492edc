//! The jobs that a helper process does.

use serde::Deserialize;
use serde_json::Value;

use crate::helper;
use crate::source::sql::IsolatedQuery;
use crate::template::IsolatedTemplate;
use crate::{json, tool};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Job {
    Html(String),
    Sqlite(IsolatedQuery),
    Template(IsolatedTemplate),
}

pub fn serve() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    helper::serve(|job| -> Value {
        match job {
            Job::Html(html) => tool::toolkit::html_to_text(html).into(),
            Job::Sqlite(query) => json::to_value(&runtime.block_on(query.run())),
            Job::Template(template) => json::to_value(&template.run()),
        }
    })
}
