use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use super::small::{reachable, say};
use crate::access::Access;
use crate::app::{self, Error};
use crate::config::{Config, Options};
use crate::http::{self, Service};
use crate::model::Effect;
use crate::{sandbox, telemetry};

pub async fn run(config: Config, options: Options) -> Result<ExitCode, Error> {
    let (started, reload) = (Started::new(config).await?, Arc::new(Notify::new()));
    let (signalled, service) = (signals(Arc::clone(&reload))?, Arc::clone(&started.service));
    let stop = async move {
        let delay = if signalled.await == Signalled::Terminate {
            service.access.load().drain_delay().0
        } else {
            Duration::ZERO
        };
        service.draining.store(true, Ordering::Relaxed);
        if !delay.is_zero() {
            tracing::info!(?delay, "no longer ready; requests are still served for `server.drain_delay`");
            tokio::time::sleep(delay).await;
        }
    };
    greet(&started.service, &started.config, &started.address);
    started.serve(options, reload, stop).await;
    Ok(ExitCode::SUCCESS)
}

/// A server that has its port, and does not answer yet.
pub struct Started {
    pub service: Arc<Service>,
    pub address: String,
    config: Config,
    listener: TcpListener,
}

impl Started {
    pub async fn new(mut config: Config) -> Result<Self, Error> {
        let metrics = telemetry::start_metrics()?;
        let engine = app::start(&mut config, app::SERVER_PATIENCE).await?;
        let access = Access::new(&config.auth, &config.server, None)?;
        let listen = &config.server.listen;
        let listener =
            http::bind(listen).await.map_err(|error| format!("cannot listen on {listen}: {error}"))?;
        let address = reachable(&listener.local_addr()?.to_string());
        Ok(Self { service: Service::new(engine, access, metrics), address, config, listener })
    }

    pub async fn serve(self, options: Options, reload: Arc<Notify>, stop: impl Future<Output = ()>) {
        let Self { service, config, listener, .. } = self;
        tokio::spawn(app::reload_forever(Arc::clone(&service), options, config, reload));
        let chores = tokio::spawn(app::tend_forever(Arc::clone(&service)));
        let stop = async {
            stop.await;
            chores.abort();
            tracing::info!("draining: the running batches will finish");
        };
        http::serve(listener, &service, stop).await;
    }
}

fn greet(service: &Service, config: &Config, address: &str) {
    let registry = service.engine.registry();
    let file = service.engine.storage.file().map(|file| file.canonicalize().unwrap_or(file.to_owned()));
    let storage = file.map_or("Postgres".to_owned(), |file| format!("SQLite at {}", file.display()));
    let key = if config.auth.is_on() { " -H \"Authorization: Bearer $TOOLYARD_API_KEY\"" } else { "" };
    let mut harmless = registry
        .tools
        .by_name
        .values()
        .filter(|tool| tool.spec.effect == Effect::Read && !tool.options.is_hidden());
    let example = harmless.find_map(|tool| {
        let example = tool
            .options
            .examples
            .iter()
            .flatten()
            .find(|example| example.error.is_none() && example.context.is_empty())?;
        let body = json!({"tool_calls": [{"id": "c1", "name": tool.spec.name, "args": example.args}]});
        Some(format!("/v1/execute -d '{}'", body.to_string().replace('\'', "'\\''")))
    });
    let own = if config.is_built_in {
        " of the built-in starter (`toolyard init` writes it out to edit)"
    } else {
        ""
    };
    say(format_args!(
        "Toolyard is listening on http://{address}\n  {} tools{own}\n  storage: {storage}\n  sandbox: {}\n  console: http://{address}/console\n\
         Try:\n  curl{key} http://{address}{}",
        registry.tools.by_name.len(),
        sandbox::availability().unwrap_or_else(|reason| format!("unavailable, because {reason}")),
        example.as_deref().unwrap_or("/v1/tools"),
    ));
}

#[derive(PartialEq)]
enum Signalled {
    Terminate,
    Interrupt,
}

/// Ends on SIGTERM or Ctrl-C, after which another Ctrl-C exits at once. SIGHUP asks for a reload.
#[cfg(unix)]
fn signals(reload: Arc<Notify>) -> std::io::Result<impl Future<Output = Signalled>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt, mut hangup) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?, signal(SignalKind::hangup())?);
    Ok(async move {
        let signalled = loop {
            tokio::select! {
                _ = hangup.recv() => reload.notify_one(),
                _ = terminate.recv() => break Signalled::Terminate,
                _ = interrupt.recv() => break Signalled::Interrupt,
            }
        };
        tokio::spawn(async move {
            interrupt.recv().await;
            std::process::exit(130);
        });
        signalled
    })
}

#[cfg(not(unix))]
fn signals(_reload: Arc<Notify>) -> std::io::Result<impl Future<Output = Signalled>> {
    Ok(async {
        drop(tokio::signal::ctrl_c().await);
        Signalled::Interrupt
    })
}
