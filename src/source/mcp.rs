//! Another MCP server, over HTTP or a child's standard input. A connection that breaks is made again on next use.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::http::{USER_AGENT, constant_headers, header_map, mask_headers, render_headers};
use crate::json::{self, Object};
use crate::keyed_lock::KeyedLock;
use crate::model::{CallError, ErrorCode};
use crate::setting::{Place, Problem};
use crate::template::{Scope, Template};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// Headers may differ from caller to caller, and each set has a connection of its own.
const MAX_CONNECTIONS: usize = 64;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpSourceSettings {
    url: Option<String>,
    /// Templates. One that needs a caller's context is left out when the tools are listed.
    #[serde(default)]
    headers: IndexMap<String, Template>,
    /// In place of `url`: a program and its arguments. It is trusted, and runs outside any sandbox.
    run: Option<Vec<String>>,
    #[serde(default)]
    env: IndexMap<String, String>,
}

type Headers = Vec<(String, String)>;
type Connection = Arc<RunningService<RoleClient, ()>>;

pub struct McpSource {
    name: String,
    settings: McpSourceSettings,
    /// The config's folder, where a program starts.
    folder: PathBuf,
    client: reqwest::Client,
    connections: parking_lot::Mutex<IndexMap<Headers, Connection>>,
    connecting: KeyedLock<Headers>,
}

impl McpSource {
    pub fn open(name: &str, settings: McpSourceSettings, at: &Place) -> Result<Self, Problem> {
        match (&settings.url, settings.run.as_deref()) {
            (Some(url), None) => drop(
                url::Url::parse(url)
                    .map_err(|error| at.child("url").problem(format!("the URL is not valid: {error}")))?,
            ),
            (None, Some([_, ..])) => {}
            _ => return Err(at.problem("an MCP source has either `url` or `run`")),
        }
        let client =
            reqwest::Client::builder().user_agent(USER_AGENT).redirect(reqwest::redirect::Policy::none());
        let client = client.build().map_err(|error| at.problem(error))?;
        let (connections, connecting) = Default::default();
        Ok(Self { name: name.to_owned(), settings, folder: at.resolve("."), client, connections, connecting })
    }

    fn unavailable(&self) -> CallError {
        ErrorCode::Unavailable.error(format!("The MCP server `{}` is unavailable.", self.name))
    }

    async fn connection(&self, headers: &Headers) -> Result<Connection, CallError> {
        let _turn = self.connecting.lock(headers.clone()).await;
        if let Some(open) = self.connections.lock().get(headers).filter(|open| !open.is_transport_closed()) {
            return Ok(Arc::clone(open));
        }
        let connected = tokio::time::timeout(CONNECT_TIMEOUT, Box::pin(self.connect(headers)))
            .await
            .unwrap_or_else(|_| Err("it timed out".into()));
        let connection = Arc::new(connected.map_err(|error| {
            tracing::warn!(
                source = self.name,
                error = masked(headers, error.to_string()),
                "an MCP server cannot be reached"
            );
            self.unavailable()
        })?);
        let mut connections = self.connections.lock();
        if connections.len() >= MAX_CONNECTIONS {
            connections.shift_remove_index(0);
        }
        connections.insert(headers.clone(), Arc::clone(&connection));
        Ok(connection)
    }

    async fn connect(
        &self,
        headers: &Headers,
    ) -> Result<RunningService<RoleClient, ()>, Box<dyn std::error::Error + Send + Sync>> {
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let Some([program, args @ ..]) = self.settings.run.as_deref() else {
            let headers = header_map(headers).map_err(|error| error.message)?;
            let config = StreamableHttpClientTransportConfig::with_uri(
                self.settings.url.as_deref().unwrap_or_default(),
            )
            .custom_headers(headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect());
            return Ok(()
                .serve_with_lifecycle(
                    StreamableHttpClientTransport::with_client(self.client.clone(), config),
                    lifecycle,
                )
                .await?);
        };
        let command = || {
            let mut command = tokio::process::Command::new(if program.contains('/') {
                self.folder.join(program)
            } else {
                program.into()
            });
            // Enough to find its runtime, and none of this server's secrets.
            let inherited = ["PATH", "HOME", "LANG", "TMPDIR"]
                .into_iter()
                .filter_map(|name| Some((name, std::env::var_os(name)?)));
            command
                .args(args)
                .current_dir(&self.folder)
                .env_clear()
                .envs(inherited)
                .envs(&self.settings.env)
                .kill_on_drop(true);
            command
        };
        match ().serve_with_lifecycle(TokioChildProcess::new(command())?, lifecycle).await {
            Ok(connection) => Ok(connection),
            // rmcp waits 10 s for discovery and then shakes hands, and a program that was slow to start refuses the mix.
            Err(_) => {
                let discover =
                    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                Ok(().serve_with_lifecycle(TokioChildProcess::new(command())?, discover).await?)
            }
        }
    }

    /// Each tool's definition, as MCP spells it.
    pub async fn tools(&self) -> Result<Vec<Value>, CallError> {
        let headers = constant_headers(&self.settings.headers);
        let listed =
            tokio::time::timeout(CONNECT_TIMEOUT, self.connection(&headers).await?.list_all_tools()).await;
        let tools = listed.ok().and_then(Result::ok).ok_or_else(|| self.forget(&headers))?;
        Ok(tools.iter().map(json::to_value).collect())
    }

    fn forget(&self, headers: &Headers) -> CallError {
        self.connections.lock().shift_remove(headers);
        self.unavailable()
    }

    /// The tool's result, as MCP spells it.
    pub async fn call(
        &self,
        tool: &str,
        args: &Object,
        writes: bool,
        scope: &Scope<'_>,
    ) -> Result<Value, CallError> {
        let headers = render_headers(&self.settings.headers, scope)?;
        let params = CallToolRequestParams::new(tool.to_owned()).with_arguments(args.clone());
        match self.connection(&headers).await?.call_tool(params).await {
            Ok(result) => {
                let mut result = json::to_value(&result);
                if result["isError"] == true {
                    json::for_each_string(&mut result["content"], &mut |text| mask_headers(&headers, text));
                }
                Ok(result)
            }
            Err(ServiceError::McpError(error)) => Err(ErrorCode::ToolError
                .error(masked(&headers, error.message.into_owned()))
                .typed("McpError")),
            Err(error) => {
                let unavailable = self.forget(&headers);
                let never_sent = format!("{error:?}").contains("ConnectionRefused");
                let unknown = || {
                    ErrorCode::OutcomeUnknown
                        .error("The connection to the MCP server broke, so the call may have taken effect.")
                };
                Err(if writes && !never_sent { unknown() } else { unavailable })
            }
        }
    }
}

fn masked(headers: &Headers, mut text: String) -> String {
    mask_headers(headers, &mut text);
    text
}
