//! The server that a client's `local` starts. It ends with its parent, and leaves nothing behind.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use super::serve::Started;
use crate::app::Error;
use crate::config::{Config, Options};
use crate::sandbox;
use crate::tool::toolkit::Parent;

const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// With the parent gone, only the config's own tools can still finish.
const LAST_BATCHES: Duration = Duration::from_secs(3);

/// `serve` is given the options that the parent's greeting adds to.
pub fn with_parent(
    mut options: Options,
    serve: impl FnOnce(Options) -> Result<ExitCode, Error>,
) -> Result<ExitCode, Error> {
    let served = (|| {
        options.parent = Some(Arc::new(Parent::read_greeting()?));
        let scratch = tempfile::Builder::new().prefix("toolyard-local-").tempdir()?;
        options.database_url = options.database_url.filter(|url| !url.is_empty());
        options
            .database_url
            .get_or_insert_with(|| format!("sqlite://{}", scratch.path().join("storage.db").display()));
        serve(options)
    })();
    served.or_else(|error| {
        Parent::report_failure(&error.to_string());
        Ok(ExitCode::FAILURE)
    })
}

pub async fn run(config: Config, options: Options, parent: &Parent) -> Result<ExitCode, Error> {
    let first_parent = sandbox::parent_id();
    // A child that the parent forked keeps its end of the pipe open.
    let orphaned = || async {
        while sandbox::parent_id() == first_parent {
            tokio::time::sleep(WATCH_INTERVAL).await;
        }
    };
    let gone = || async {
        tokio::select! {
            () = parent.hung_up() => {}
            () = orphaned() => {}
        }
    };
    let started = tokio::select! {
        started = Started::new(config) => started?,
        () = orphaned() => return Ok(ExitCode::FAILURE),
    };
    let url = started.service.engine.local_url.get_or_init(|| format!("http://{}", started.address));
    parent.connect(url, &started.service.engine.registry().limits);
    tokio::select! {
        () = started.serve(options, Arc::default(), gone()) => {}
        () = async { gone().await; tokio::time::sleep(LAST_BATCHES).await } => {}
    }
    Ok(ExitCode::SUCCESS)
}
