//! Another MCP server, over HTTP or a child's standard input. A connection that breaks is made again on next use.

mod connect;
mod failure;
mod renewing;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rmcp::model::CallToolRequestParams;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::failure::Failure;
use super::http::{
    Failed, NotApplied, UpstreamPlaces, available_headers, header_map, mask_headers, render_headers,
};
use super::lookup::Lookup;
use crate::config_text::{Place, Problem};
use crate::json::{self, Object};
use crate::keyed_lock::KeyedLock;
use crate::model::{CallError, ErrorCode, Secrets};
use crate::oauth::{self, Login, OAuthSettings, Resource, with_bearer};
use crate::storage::Storage;
use crate::template::{Scope, Template};

/// In the `_meta` of a failed call's result: whether repeating it is safe and may help.
pub const RETRYABLE_KEY: &str = "toolyard/retryable";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(60);
/// Headers may differ from caller to caller, and each set has a connection of its own.
const MAX_CONNECTIONS: usize = 64;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpSourceSettings {
    url: Option<String>,
    /// Templates. One that needs more context than `list_context` is left out when the tools are listed.
    #[serde(default)]
    headers: IndexMap<String, Template>,
    /// The `context` that headers see when the tools are listed, and at no other time.
    #[serde(default)]
    list_context: Object,
    /// In place of `url`: a program and its arguments. It is trusted, and runs outside any sandbox.
    run: Option<Vec<String>>,
    #[serde(default)]
    env: IndexMap<String, String>,
    /// HTTP statuses besides 4xx that prove that this server did not act, so that a write may be sent again.
    #[serde(default)]
    not_applied: NotApplied,
    oauth: Option<OAuthSettings>,
}

type Headers = Vec<(String, String)>;
type Connection = Arc<connect::Service>;

pub struct McpSource {
    name: String,
    settings: McpSourceSettings,
    /// The config's folder, where a program starts.
    folder: PathBuf,
    login: Option<Arc<Login>>,
    client: reqwest::Client,
    places: UpstreamPlaces,
    connections: parking_lot::Mutex<IndexMap<Headers, Connection>>,
    connecting: KeyedLock<Headers>,
    listing: Lookup<Arc<[Value]>>,
}

impl McpSource {
    pub fn open(
        name: &str,
        mut settings: McpSourceSettings,
        storage: &Arc<Storage>,
        at: &Place,
    ) -> Result<Self, Problem> {
        let login = match (&settings.url, settings.run.as_deref()) {
            (Some(url), None) => {
                let url = &crate::urls::parse(url).map_err(|reason| at.child("url").problem(reason))?;
                let resource = Resource { source: name, url, headers: &settings.headers, is_mcp: true };
                Login::open(settings.oauth.take(), resource, Some(storage), at)?
            }
            (None, Some([_, ..])) if settings.oauth.is_some() => {
                return Err(at.child("oauth").problem("this needs `url`"));
            }
            (None, Some([_, ..])) => None,
            _ => return Err(at.problem("an MCP source has either `url` or `run`")),
        };
        let client = connect::http_client().map_err(|error| at.problem(error))?;
        let (places, connections, connecting, listing) = Default::default();
        Ok(Self {
            name: name.to_owned(),
            settings,
            folder: at.resolve("."),
            login,
            client,
            places,
            connections,
            connecting,
            listing,
        })
    }

    pub fn login(&self) -> Option<&Arc<Login>> {
        self.login.as_ref()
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
            match error.downcast_ref().map(Failure::of_connecting) {
                Some(Failure::Status { status, retry_after, body })
                    if matches!(status.as_u16(), 401 | 403 | 429 | 502..=504) =>
                {
                    Failed { status, body: &masked(headers, body), retry_after, is_not_applied: true }
                        .into_error(false)
                }
                _ => self.unavailable(),
            }
        })?);
        let mut connections = self.connections.lock();
        if connections.len() >= MAX_CONNECTIONS {
            connections.shift_remove_index(0);
        }
        connections.insert(headers.clone(), Arc::clone(&connection));
        Ok(connection)
    }

    async fn connect(&self, headers: &Headers) -> Result<connect::Service, connect::Error> {
        let McpSourceSettings { url, run, env, .. } = &self.settings;
        if let Some([program, args @ ..]) = run.as_deref() {
            return connect::to_program(|| connect::command(program, args, env, &self.folder)).await;
        }
        let headers = header_map(headers).map_err(|error| error.message)?;
        connect::over_http(&self.client, url.as_deref().unwrap_or_default(), headers).await
    }

    /// Each tool's definition, as MCP spells it, or `None` if the server has not answered yet.
    pub async fn tools(self: &Arc<Self>, patience: Duration) -> Option<Result<Arc<[Value]>, CallError>> {
        let source = Arc::clone(self);
        self.listing.within(patience, async move { source.list().await }).await
    }

    async fn list(&self) -> Result<Arc<[Value]>, CallError> {
        let context = Value::from(self.settings.list_context.clone());
        let variables = [("context", &context)];
        let scope = Scope::default().with(&variables);
        let headers = &available_headers(&self.settings.headers, &scope);
        let list = |token: Option<String>| self.list_with(with_bearer(headers, token.as_deref()));
        let Some(login) = self.login().filter(|login| login.is_per_user()) else {
            return oauth::with_token(self.login(), None, list).await;
        };
        // Nobody's token is borrowed from a server that lists its tools to all.
        let is_refused = |listed: &Result<_, CallError>| {
            listed.as_ref().is_err_and(|error| error.code == ErrorCode::ToolError)
        };
        let mut listed = list(None).await;
        let holders = if is_refused(&listed) { login.holders_for_listing(&scope).await } else { Vec::new() };
        for holder in holders {
            let mut rejected = None;
            for _ in 0..2 {
                let Ok(Some(token)) = login.user_token(&holder, rejected.as_deref()).await else { break };
                listed = list(Some(rejected.insert(token).clone())).await;
                if !is_refused(&listed) {
                    return listed;
                }
            }
        }
        listed
    }

    async fn list_with(&self, headers: Headers) -> Result<Arc<[Value]>, CallError> {
        let connection = self.connection(&headers).await?;
        match tokio::time::timeout(CONNECT_TIMEOUT, connection.list_all_tools()).await {
            Ok(Ok(tools)) => Ok(tools.iter().map(json::to_value).collect()),
            failed => {
                let failure = failed.ok().and_then(Result::err).map_or(Failure::Broken, Failure::from);
                self.forget(&headers);
                Err(self.explain(failure, &headers, false))
            }
        }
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
        users_token: Option<&str>,
    ) -> Result<Value, CallError> {
        let headers = &render_headers(&self.settings.headers, scope).map_err(CallError::not_applied)?;
        let _place = self.places.take().await;
        let call = |token: Option<String>| async move {
            let mut result =
                self.call_with(with_bearer(headers, token.as_deref()), tool, args, writes).await?;
            Secrets::of(token.map(Into::into).as_slice()).mask_value(&mut result);
            Ok(result)
        };
        oauth::with_token(self.login(), users_token, call).await
    }

    async fn call_with(
        &self,
        headers: Headers,
        tool: &str,
        args: &Object,
        writes: bool,
    ) -> Result<Value, CallError> {
        let params = CallToolRequestParams::new(tool.to_owned()).with_arguments(args.clone());
        match self.connection(&headers).await.map_err(CallError::not_applied)?.call_tool(params).await {
            Ok(result) => {
                let mut result = json::to_value(&result);
                if result["isError"] == true {
                    json::for_each_string(&mut result, &mut |text| mask_headers(&headers, text));
                }
                Ok(result)
            }
            Err(error) => Err(self.explain(error.into(), &headers, writes)),
        }
    }

    fn explain(&self, failure: Failure, headers: &Headers, writes: bool) -> CallError {
        match failure {
            Failure::Answered(error) => ErrorCode::ToolError
                .error(masked(headers, error.message.to_string()))
                .typed("McpError")
                .not_applied_if(failure::is_refusal(&error)),
            Failure::Status { status, retry_after, body } => {
                let is_not_applied = self.settings.not_applied.is_proved_by(status);
                Failed { status, body: &masked(headers, body), retry_after, is_not_applied }
                    .into_error(writes)
            }
            Failure::NeverSent => self.forget(headers).not_applied(),
            Failure::Broken if writes => {
                self.forget(headers);
                ErrorCode::OutcomeUnknown
                    .error("The connection to the MCP server broke, so the call may have taken effect.")
            }
            Failure::Broken => self.forget(headers),
        }
    }
}

fn masked(headers: &Headers, mut text: String) -> String {
    mask_headers(headers, &mut text);
    text
}
