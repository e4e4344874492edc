//! The command line.

mod check;
mod examples;
mod helper;
mod local;
mod serve;
mod small;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::app::Error;
use crate::config::{Config, Options};
use crate::format::Format;
use crate::{sandbox, script, telemetry};

#[derive(Parser)]
#[command(name = "toolyard", version, about)]
struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the tools over HTTP (the default)
    Serve,
    /// Write the starter config and its sample data, overwriting nothing
    Init {
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Report every error in the config, and give advice on its tools
    Check,
    /// Run every tool's examples, with no model
    Test {
        /// Only these tools
        tools: Vec<String>,
    },
    /// Call one tool, and print what a model would read
    Call(small::CallArgs),
    /// Print the tools' definitions
    Tools {
        /// As this provider's SDK takes them
        #[arg(long)]
        format: Option<Format>,
        /// In the provider's strict subset
        #[arg(long, requires = "format")]
        strict: bool,
        #[arg(long)]
        toolset: Option<String>,
    },
    /// Print the OpenAPI document
    Openapi {
        /// Leave out the operation for each tool
        #[arg(long)]
        no_tools: bool,
    },
    /// Print the config file's JSON Schema, for editors
    Schema,
    /// Bring the storage's tables up to date
    Migrate,
    /// Serve the tools over MCP on standard input and output
    Mcp(small::McpArgs),
    /// Exit with 0 if the server on this machine is ready
    Health,
    /// Serve for the program that started this one, which hosts functions on the standard streams
    #[command(hide = true)]
    Local,
    #[command(name = script::WORKER_COMMAND, hide = true)]
    ScriptWorker { memory: usize },
    #[command(name = crate::helper::COMMAND, hide = true)]
    Helper,
    #[command(name = sandbox::SUPERVISOR_COMMAND, hide = true)]
    Supervise {
        policy: String,
        #[arg(last = true)]
        argv: Vec<OsString>,
    },
}

/// Runs the `toolyard` command with this process's arguments.
///
/// The program starts itself again for its script workers and sandboxes, so this must be all that `main` does.
pub fn run() -> ExitCode {
    let Cli { options, command } = Cli::parse();
    let ran = match command.unwrap_or(Command::Serve) {
        Command::ScriptWorker { memory } => {
            script::serve(memory).map(|()| ExitCode::SUCCESS).map_err(Error::from)
        }
        Command::Helper => helper::serve().map(|()| ExitCode::SUCCESS).map_err(Error::from),
        Command::Supervise { policy, argv } => serde_json::from_str(&policy)
            .map(|policy| sandbox::supervise(&policy, &argv))
            .map_err(Error::from),
        Command::Init { dir } => small::init(&dir),
        Command::Schema => small::print_json(&crate::config::json_schema()),
        Command::Openapi { no_tools: true } => small::print_json(&crate::http::spec([])),
        Command::Local => local::with_parent(options, |options| with_config(Command::Local, options)),
        command => with_config(command, options),
    };
    telemetry::flush_logs();
    ran.unwrap_or_else(|error| {
        eprintln!("error: {}", error.to_string().replace('\n', "\nerror: "));
        ExitCode::FAILURE
    })
}

fn with_config(command: Command, options: Options) -> Result<ExitCode, Error> {
    let config = Config::load(&options);
    let level = match command {
        Command::Serve => "info",
        Command::Local => "warn,toolyard::script=info,toolyard::process=info",
        _ => "warn,toolyard::script=info",
    };
    telemetry::start_logs(&config.telemetry, level)?;
    let _traces = telemetry::Traces::start(&config.telemetry)?;
    // Each batch in flight may need a thread for a long step, and files and names must still get theirs.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(4096)
        .thread_stack_size(8 << 20)
        .build()?;
    let ran = runtime.block_on(async {
        match command {
            Command::Check => check::run(config).await,
            Command::Test { tools } => examples::run(config, &tools).await,
            Command::Call(args) => small::call(config, args).await,
            Command::Tools { format, strict, toolset } => small::tools(config, format, strict, toolset).await,
            Command::Openapi { .. } => small::openapi(config).await,
            Command::Migrate => small::migrate(config).await,
            Command::Mcp(args) => small::mcp(config, args).await,
            Command::Health => small::health(&config).await,
            Command::Local if let Some(parent) = options.parent.clone() => {
                local::run(config, options, &parent).await
            }
            _ => serve::run(config, options).await,
        }
    });
    // Standard input may still be held by a blocking read.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    ran
}
