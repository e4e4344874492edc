//! Opening a connection to an MCP server, whichever revision of the protocol it speaks.

use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use reqwest::header::HeaderMap;
use reqwest::redirect::{Action, Attempt, Policy};
use rmcp::RoleClient;
use rmcp::model::{ClientConfig, ProtocolVersion};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use tokio::process::Command;
use tokio::time::timeout;

use super::renewing::Renewing;
use crate::urls::USER_AGENT;

/// Less than the SDK's own ten seconds, after which it would send the handshake down the same pipe.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(8);

pub type Service = RunningService<RoleClient, ClientConfig>;
pub type Error = Box<dyn std::error::Error + Send + Sync>;

pub fn http_client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().user_agent(USER_AGENT).redirect(Policy::custom(within_origin)).build()
}

/// Python's servers send `/mcp` on to `/mcp/`. Any header may be a secret, so none goes to another host.
fn within_origin(attempt: Attempt) -> Action {
    let stays =
        matches!(attempt.previous(), [first] | [first, _] if first.origin() == attempt.url().origin());
    if stays && matches!(attempt.status().as_u16(), 307 | 308) { attempt.follow() } else { attempt.stop() }
}

pub async fn over_http(client: &reqwest::Client, url: &str, headers: HeaderMap) -> Result<Service, Error> {
    let headers = headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
    let config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);

    let transport = StreamableHttpClientTransport::with_client(Renewing(client.clone()), config);
    Ok(ClientConfig::default().serve_with_lifecycle(transport, either_lifecycle()).await?)
}

/// An old program dies of a request for discovery, or never answers again, and its silence cannot be told from a
/// slow start. So whichever does not answer soon is started afresh with the handshake, for which there is no hurry.
pub async fn to_program(command: impl Fn() -> Command) -> Result<Service, Error> {
    let start = || TokioChildProcess::new(command());
    if let Ok(Ok(service)) = timeout(DISCOVERY_PATIENCE, greet(start()?, either_lifecycle())).await {
        return Ok(service);
    }
    match greet(start()?, ClientLifecycleMode::Initialize).await {
        Err(ClientInitializeError::JsonRpcError(_)) => {
            let discover =
                ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
            Ok(greet(start()?, discover).await?)
        }
        connected => Ok(connected?),
    }
}

async fn greet(
    program: TokioChildProcess,
    lifecycle: ClientLifecycleMode,
) -> Result<Service, ClientInitializeError> {
    let mut client = ClientConfig::default();
    if matches!(lifecycle, ClientLifecycleMode::Initialize) {
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    }
    client.serve_with_lifecycle(program, lifecycle).await
}

fn either_lifecycle() -> ClientLifecycleMode {
    ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    }
}

pub fn command(program: &str, args: &[String], env: &IndexMap<String, String>, folder: &Path) -> Command {
    let mut command = Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
    // Enough to find its runtime, and none of this server's secrets.
    let inherited = ["PATH", "HOME", "LANG", "TMPDIR"]
        .into_iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.args(args).current_dir(folder).env_clear().envs(inherited).envs(env).kill_on_drop(true);
    command
}
