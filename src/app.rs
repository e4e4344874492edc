//! Wiring: from a config to a running service, and from a changed config to a new snapshot.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::access::Access;
use crate::config::{Config, Options};
use crate::config_text::{Place, Problems};
use crate::engine::Engine;
use crate::http::Service;
use crate::registry::Registry;
use crate::storage::{Storage, StorageSettings};
use crate::units::Period;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// Asking the files is plain, and sees the swapped links and bind mounts that a watcher misses.
const WATCH_INTERVAL: Duration = Duration::from_millis(250);
/// How many of those pass between tries at a toolkit whose source was down.
const WATCHES_PER_RETRY: u32 = 8;
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
const RESEAL_INTERVAL: Duration = Duration::from_secs(600);
/// How long start-up waits for a database that is starting too.
const STORAGE_PATIENCE: u32 = 15;

/// How long a server waits for a source to list its tools. Later ones are added when they come.
pub const SERVER_PATIENCE: Duration = Duration::from_secs(5);
/// A command has no later.
pub const COMMAND_PATIENCE: Duration = Duration::from_secs(60);

pub fn open_storage(config: &mut Config) -> Result<Arc<Storage>, Problems> {
    let opened =
        Storage::open(&config.storage).map_err(|reason| config.storage.at.child("url").problem(reason));
    config.problems.keep(opened).map(Arc::new).ok_or_else(|| std::mem::take(&mut config.problems))
}

/// Compiles a config, reporting what could not be read together with what could not be compiled.
pub async fn compile(
    config: &mut Config,
    storage: &Arc<Storage>,
    previous: Option<&Registry>,
    patience: Duration,
) -> Result<Registry, Problems> {
    let mut problems = std::mem::take(&mut config.problems);
    match Registry::compile(&config.definitions, storage, previous, patience).await {
        Ok(registry) => problems.or(registry),
        Err(more) => {
            problems.append(more);
            Err(problems)
        }
    }
}

pub async fn migrate(storage: &Storage) -> Result<(), Error> {
    for tries_left in (0..STORAGE_PATIENCE).rev() {
        match storage.migrate().await {
            Err(sqlx::migrate::MigrateError::Execute(error))
                if tries_left > 0 && storage.may_come_up(&error) =>
            {
                tracing::warn!(%error, "waiting for storage");
                sleep(Duration::from_secs(1)).await;
            }
            migrated => return Ok(migrated.map_err(|error| format!("cannot set up the storage: {error}"))?),
        }
    }
    Ok(())
}

/// An engine over migrated storage.
pub async fn start(config: &mut Config, patience: Duration) -> Result<Arc<Engine>, Error> {
    let storage = open_storage(config)?;
    let registry = compile(config, &storage, None, patience).await?;
    registry.tools.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    migrate(&storage).await?;
    Ok(Engine::new(registry, storage))
}

/// Reloads when a file changes, when asked, and when a toolkit's source that was down is back.
pub async fn reload_forever(
    service: Arc<Service>,
    options: Options,
    mut serving: Config,
    asked: Arc<Notify>,
) {
    let (mut inputs, mut watches) = (Arc::new(serving.inputs.clone()), 0u32);
    loop {
        let was_asked = tokio::time::timeout(WATCH_INTERVAL, asked.notified()).await.is_ok();
        watches = watches.wrapping_add(1);
        let watched = Arc::clone(&inputs);
        let changed = tokio::task::spawn_blocking(move || watched.are_stale()).await.unwrap_or(false);
        // Compiling restarts every warm worker, so a source that is still down must not cause it.
        let registry = service.engine.registry();
        let is_due = watches.is_multiple_of(WATCHES_PER_RETRY);
        if !(was_asked || changed || (is_due && registry.has_more_tools(&serving.definitions).await)) {
            continue;
        }
        // An editor may be halfway through saving.
        sleep(Duration::from_millis(50)).await;
        let mut config = tokio::task::block_in_place(|| Config::load(&options));
        inputs = Arc::new(config.inputs.clone());

        let reloaded = reload(&service, &mut config, &serving).await;
        metrics::counter!("toolyard_reloads_total", "outcome" => if reloaded.is_ok() { "success" } else { "error" }).increment(1);
        match reloaded {
            Ok(()) => {
                tracing::info!(tools = service.engine.registry().tools.by_name.len(), "reloaded the config");
                serving.definitions = config.definitions;
            }
            Err(problems) => {
                tracing::error!(%problems, "the config was not reloaded; the last good one is still serving")
            }
        }
    }
}

async fn reload(service: &Service, config: &mut Config, first: &Config) -> Result<(), Problems> {
    if config.is_built_in != first.is_built_in || config.inputs.is_empty() {
        return Err(Place::default().problem("the config file is missing or empty").into());
    }
    let but_for_keys =
        |storage: &StorageSettings| StorageSettings { encryption_keys: Vec::new(), ..storage.clone() };
    if config.server.listen != first.server.listen
        || but_for_keys(&config.storage) != but_for_keys(&first.storage)
        || config.telemetry != first.telemetry
    {
        tracing::warn!("changes to `server.listen`, `storage` and `telemetry` take effect at the next start");
        config.server.listen = first.server.listen.clone();
    }
    // Before the sources are opened, since one with `oauth` looks for a key.
    if config.problems.is_empty() && !config.storage.encryption_keys.is_empty() {
        service.engine.storage.replace_encryption_keys(&config.storage.encryption_keys);
    }
    let registry =
        compile(config, &service.engine.storage, Some(&service.engine.registry()), SERVER_PATIENCE).await?;
    let access = Access::new(&config.auth, &config.server, Some(&service.access.load_full()))?;
    service.engine.replace_registry(registry);
    service.access.store(Arc::new(access));
    service.reloaded.notify_one();
    Ok(())
}

/// The chores: each failure is for the next round to try again.
pub async fn tend_forever(service: Arc<Service>) {
    let (engine, settings) = (&service.engine, service.engine.storage.settings());
    let every = |period: Duration| period.clamp(Duration::from_millis(200), Duration::from_secs(60));
    tokio::join!(
        repeat(UPKEEP_INTERVAL, || async {
            service.metrics.run_upkeep();
            service.access.load().sweep();
            engine.registry().resources.workers.retire_idle();
            crate::helper::retire_idle();
            Ok(())
        }),
        repeat(every(settings.lease.0 / 3), || engine.sweep()),
        engine.run_errands(),
        reseal_forever(&engine.storage, &service.reloaded),
        async {
            while engine.mark_old_batches().await.is_err() {
                sleep(UPKEEP_INTERVAL).await;
            }
        },
        OptionFuture::from(settings.thread_retention.map(|Period(idle_for)| repeat(
            (idle_for / 10).clamp(Duration::from_millis(200), Duration::from_secs(3600)),
            move || engine.expire_threads(idle_for)
        ))),
        repeat(Duration::from_secs(10), || engine.trim_webhooks()),
        repeat(every(settings.retention.0 / 2), || engine.storage.expire()),
        repeat(Duration::from_secs(10), || async { engine.registry().store.catch_up().await }),
    );
}

/// After a rotation of keys. It goes on, since a replica that still has the old order writes with the old key.
async fn reseal_forever(storage: &Storage, reloaded: &Notify) {
    let mut last_unreadable = 0;
    loop {
        match storage.reseal().await {
            Ok((changed, unreadable)) => {
                if changed > 0 {
                    tracing::info!(
                        connections = changed,
                        "encrypted users' tokens again, with the first key"
                    );
                }
                if unreadable > std::mem::replace(&mut last_unreadable, unreadable) {
                    tracing::warn!(
                        connections = unreadable,
                        "none of `storage.encryption_keys` decrypts some users' tokens"
                    );
                }
            }
            Err(error) => tracing::debug!(%error, "a chore failed"),
        }
        let _ = tokio::time::timeout(RESEAL_INTERVAL, reloaded.notified()).await;
    }
}

async fn repeat<F: Future<Output = crate::storage::Result<()>>>(interval: Duration, chore: impl Fn() -> F) {
    loop {
        sleep(interval).await;
        if let Err(error) = chore().await {
            tracing::debug!(%error, "a chore failed");
        }
    }
}
