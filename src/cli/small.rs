//! The commands that take a few lines each.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::app::{self, Error};
use crate::config::{Config, starter};
use crate::engine::{BatchRequest, Origin, Submission};
use crate::format::Format;
use crate::json::{self, Object};
use crate::mcp::{Client, serve_stdio};
use crate::model::{Principal, Refusal};
use crate::policy::Audience;
use crate::registry::Catalog;

type Exit = Result<ExitCode, Error>;

/// A reader that has seen enough, such as `head`, is no error.
pub fn say(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

pub fn print_json(value: &Value) -> Exit {
    say(format_args!("{value:#}"));
    Ok(ExitCode::SUCCESS)
}

pub fn exit_code(succeeded: bool) -> ExitCode {
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn json_object(text: &str) -> Result<Object, String> {
    json::parse(text.as_bytes()).map_err(|error| error.to_string()).and_then(json::typed)
}

pub fn init(dir: &Path) -> Exit {
    let files =
        starter::write_to(dir).map_err(|error| format!("cannot write to {}: {error}", dir.display()))?;
    for (path, is_new) in files {
        say(format_args!("{} {}", if is_new { "wrote" } else { "kept " }, path.display()));
    }
    say(format_args!("Serve it with: toolyard serve --config {}", dir.join("toolyard.yaml").display()));
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct CallArgs {
    name: String,
    /// The arguments, as a JSON object
    #[arg(default_value = "{}")]
    json: String,
    /// Trusted context, as a JSON object
    #[arg(long, value_parser = json_object)]
    context: Option<Object>,
    /// The starting state, as a JSON object
    #[arg(long, value_parser = json_object)]
    state: Option<Object>,
    /// An id that scopes files and limits
    #[arg(long)]
    thread: Option<String>,
    /// Print the call's whole entry as JSON, with its artifact, update and error
    #[arg(long)]
    full: bool,
}

pub async fn call(mut config: Config, args: CallArgs) -> Exit {
    let engine = app::start(&mut config, app::COMMAND_PATIENCE).await?;
    let request = BatchRequest {
        context: args.context,
        state: args.state,
        ..BatchRequest::one_call(&args.name, args.json.into())
    };
    let submission = Submission {
        scope: args.thread,
        audience: Audience::Nobody,
        ..Submission::new(Principal::anonymous().into(), request, Origin::default())
    };
    let (mut report, content) =
        engine.execute(submission).await?.into_answer()?.take_only_call().ok_or_else(Refusal::internal)?;
    // Arguments on a command line are text by nature.
    report.repairs.retain(|repair| !repair.contains("where an object is due"));
    if args.full {
        let mut entry = json::to_value(&report);
        entry["content"] = json::to_value(&content);
        print_json(&entry)?;
    } else {
        say(content.text());
    }
    Ok(exit_code(report.error.is_none()))
}

async fn catalog(mut config: Config) -> Result<Catalog, Error> {
    let storage = app::open_storage(&mut config)?;
    let registry = Arc::new(app::compile(&mut config, &storage, None, app::COMMAND_PATIENCE).await?);
    registry.tools.warnings.iter().for_each(|warning| eprintln!("warning: {warning}"));
    // With no caller, a computed definition is shown as it is written.
    let catalog = Catalog::of_config(&registry, &Principal::anonymous());
    let computed = catalog.to_tailor(None);
    Ok(catalog.tailored(computed))
}

pub async fn tools(config: Config, format: Option<Format>, strict: bool, toolset: Option<String>) -> Exit {
    let catalog = catalog(config).await?.with_toolset(toolset.as_ref())?;
    let tools = if format.is_some() { catalog.exported(&[]) } else { catalog.offered().collect() };
    let specs: Vec<_> = tools.into_iter().map(|tool| catalog.describe(tool)).collect();
    print_json(
        &json!({"tools": format.map_or_else(|| json::to_value(&specs), |format| format.write_tools(specs.iter().map(AsRef::as_ref), strict))}),
    )
}

pub async fn openapi(config: Config) -> Exit {
    print_json(&crate::http::spec(catalog(config).await?.offered().map(|tool| &tool.spec)))
}

pub async fn migrate(mut config: Config) -> Exit {
    std::mem::take(&mut config.problems).or(())?;
    app::migrate(&*app::open_storage(&mut config)?).await?;
    say("The storage is up to date.");
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct McpArgs {
    #[arg(long)]
    toolset: Option<String>,
    /// Trusted context, as a JSON object
    #[arg(long, value_parser = json_object)]
    context: Option<Object>,
    /// An id that scopes files and limits
    #[arg(long)]
    thread: Option<String>,
}

pub async fn mcp(mut config: Config, McpArgs { toolset, context, thread }: McpArgs) -> Exit {
    let (engine, principal) =
        (app::start(&mut config, app::COMMAND_PATIENCE).await?, Arc::new(Principal::anonymous()));
    Catalog::of_config(&engine.registry(), &principal).with_toolset(toolset.as_ref())?;
    serve_stdio(
        Arc::clone(&engine),
        Client {
            principal,
            origin: Origin::default(),
            toolset,
            context,
            scope: thread,
            thread: None,
            idempotency_key: None,
        },
    )
    .await?;
    engine.drain().await;
    Ok(ExitCode::SUCCESS)
}

/// The address at which a server that listens on all of them is reached from this machine.
pub fn reachable(listen: &str) -> String {
    listen.replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
}

pub async fn health(config: &Config) -> Exit {
    let client =
        reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(5)).tls_certs_only([]).build()?;
    client
        .get(format!("http://{}/readyz", reachable(&config.server.listen)))
        .send()
        .await?
        .error_for_status()?;
    Ok(ExitCode::SUCCESS)
}
