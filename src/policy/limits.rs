//! Caps, rate limits, throttles and concurrency.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::ToolDefinition;
use super::frame::Frame;
use crate::json::Object;
use crate::keyed_lock::{KeyedGuard, KeyedLock};
use crate::model::{CallError, ErrorCode, Key, Limits};
use crate::storage::Storage;
use crate::template::Template;
use crate::units::Period;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    calls: NonZeroU32,
    per: Period,
    /// `tool` (the default), `caller`, `thread`, or a template.
    by: Option<Template>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Throttle {
    calls: NonZeroU32,
    per: Period,
    /// How many may go at once after a lull; `calls` unless given.
    burst: Option<NonZeroU32>,
}

impl RateLimit {
    pub fn check(&self) -> Result<(), &'static str> {
        match &self.by {
            Some(Template::Constant(by)) if by != "tool" && by != "caller" && by != "thread" => {
                Err("this takes tool, caller, thread, or a template such as \"{{ context.user_id }}\"")
            }
            _ => Ok(()),
        }
    }

    fn key(&self, frame: Frame, args: &Object) -> Result<Key, CallError> {
        let caller = &frame.facts().caller;
        let bucket = match &self.by {
            Some(Template::Constant(by)) if by == "caller" => caller.key(),
            Some(Template::Constant(by)) if by == "thread" => {
                let id = frame.facts().home_thread();
                caller.space.thread_key(
                    id.ok_or_else(|| ErrorCode::Denied.error("This tool can only be used on a thread."))?,
                )
            }
            // Shared by all tenants, because what it protects is the upstream.
            None | Some(Template::Constant(_)) => Key::of(&frame.tool.owner),
            Some(template) => Key::of([&caller.space.tenant, &template.render_text(&frame.scope(args))?]),
        };
        Ok(Key::of([b"rate", frame.tool.spec.name.as_bytes(), &bucket.0]))
    }
}

impl Throttle {
    pub fn quota(self) -> Quota {
        let quota =
            Quota::with_period(self.per.0 / self.calls.get()).unwrap_or(Quota::per_second(NonZeroU32::MAX));
        quota.allow_burst(self.burst.unwrap_or(self.calls))
    }
}

/// One tool's limiters on this replica.
#[derive(Default)]
pub struct Gates {
    concurrency: Option<(NonZeroUsize, Arc<Semaphore>)>,
    /// Behind a fair lock, so that delayed calls go in the order that they came.
    throttle: Option<(Throttle, Arc<tokio::sync::Mutex<DefaultDirectRateLimiter>>)>,
    /// Siblings ask storage in message order, so it is the later ones that a window refuses.
    windows: KeyedLock<Key>,
    /// By batch, which a call still shares with its siblings when it has become a job.
    serial: KeyedLock<String>,
}

impl Gates {
    /// A limiter whose settings have not changed carries over a reload, with the calls that it knows of.
    pub fn new(options: &ToolDefinition, previous: Option<&Self>) -> Self {
        let concurrency = options.max_concurrency.map(|max| {
            let kept = previous.and_then(|gates| gates.concurrency.clone()).filter(|(old, _)| *old == max);
            kept.unwrap_or_else(|| (max, Arc::new(Semaphore::new(max.get().min(Semaphore::MAX_PERMITS)))))
        });
        let throttle = options.throttle.map(|throttle| {
            let kept = previous.and_then(|gates| gates.throttle.clone()).filter(|(old, _)| *old == throttle);
            kept.unwrap_or_else(|| {
                (throttle, Arc::new(DefaultDirectRateLimiter::direct(throttle.quota()).into()))
            })
        });
        Self { concurrency, throttle, windows: KeyedLock::default(), serial: KeyedLock::default() }
    }
}

/// How often each capped tool has been called.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub thread: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub turn: BTreeMap<String, u64>,
    /// How many turns have begun.
    pub turns: u64,
}

impl Tally {
    pub fn start_turn(&mut self) {
        self.turn.clear();
        self.turns += 1;
    }

    pub fn add(&mut self, tool: &str) {
        for counts in [&mut self.thread, &mut self.turn] {
            *counts.entry(tool.to_owned()).or_default() += 1;
        }
    }

    fn take_back(&mut self, tool: &str) {
        [&mut self.thread, &mut self.turn]
            .into_iter()
            .filter_map(|counts| counts.get_mut(tool))
            .for_each(|count| *count -= 1);
    }
}

/// Where a thread's capped calls are counted, besides its own row.
pub enum Counting {
    /// Nowhere else.
    InThread,
    /// The thread has an id but no row, so its count is kept as a window.
    InWindow,
    /// Its jobs and subagents make calls too, and at the same time. This is the turn that they belong to.
    Shared { turn: u64 },
}

/// One batch's limiters.
pub struct Caps {
    tally: Mutex<Tally>,
    /// For each of the model's calls, the capped tools that it has started. A call that is stopped keeps its count.
    counted: Mutex<Vec<Vec<String>>>,
    /// The tally when this run began.
    before: Tally,
    counting: Counting,
}

impl Caps {
    /// `tally` is the thread's, from before the batch.
    pub fn new(mut tally: Tally, counted: Vec<Vec<String>>, counting: Counting) -> Self {
        counted.iter().flatten().for_each(|tool| tally.add(tool));
        Self { before: tally.clone(), tally: tally.into(), counted: counted.into(), counting }
    }

    /// For a call that was counted elsewhere.
    pub fn add(&self, position: usize, tool: &str) {
        self.tally.lock().add(tool);
        self.counted.lock()[position].push(tool.to_owned());
    }

    pub fn counted(&self, position: usize) -> Vec<String> {
        self.counted.lock()[position].clone()
    }
}

/// Held for the length of an attempt.
pub struct Permit<'a> {
    _slot: Option<SemaphorePermit<'a>>,
    _turn: Option<KeyedGuard<'a, String>>,
}

pub async fn admit<'a>(
    frame: Frame<'a>,
    args: &Object,
    is_first_attempt: bool,
) -> Result<Permit<'a>, CallError> {
    let is_counted = count_in_memory(frame, is_first_attempt)?;
    let permit = take_turn(frame).await;
    // Last, so that the time it records is when the call really starts.
    count_in_storage(frame, args, is_counted).await.map(|()| permit)
}

/// Counts a call whose first attempt will be made elsewhere.
pub async fn count_ahead(frame: Frame<'_>, args: &Object) -> Result<(), CallError> {
    count_in_storage(frame, args, count_in_memory(frame, true)?).await
}

/// All that an attempt needs if it has been counted already.
pub async fn take_turn(frame: Frame<'_>) -> Permit<'_> {
    let (tool, batch) = (frame.tool, Storage::batch_of(&frame.facts().batch_id));
    let turn =
        if tool.options.is_serial() { Some(tool.gates.serial.lock(batch.to_owned()).await) } else { None };
    let slot = match &tool.gates.concurrency {
        Some((_, slots)) => slots.acquire().await.ok(),
        None => None,
    };
    if let Some((_, bucket)) = &tool.gates.throttle {
        bucket.lock().await.until_ready().await;
    }
    Permit { _slot: slot, _turn: turn }
}

/// Says whether this attempt counts against a cap.
fn count_in_memory(frame: Frame, is_first_attempt: bool) -> Result<bool, CallError> {
    let (tool, caps) = (frame.tool, frame.batch.caps());
    let counts = tool.options.is_capped()
        && (is_first_attempt || !caps.counted.lock()[frame.root.position].contains(&tool.spec.name));
    if counts {
        count(frame)?;
    }
    Ok(counts)
}

async fn count_in_storage(frame: Frame<'_>, args: &Object, is_counted: bool) -> Result<(), CallError> {
    let (tool, caps) = (frame.tool, frame.batch.caps());
    if (tool.options.rate_limit.is_some() || (is_counted && !matches!(caps.counting, Counting::InThread)))
        && let Err(refused) = Box::pin(ask_storage(frame, args, is_counted)).await
    {
        if is_counted {
            caps.tally.lock().take_back(&tool.spec.name);
        }
        return Err(refused);
    }
    if is_counted {
        caps.counted.lock()[frame.root.position].push(tool.spec.name.clone());
    }
    Ok(())
}

fn capped(frame: Frame, max: u64, span: &str) -> CallError {
    let name = &frame.tool.spec.name;
    Limits::hit(format!("max_calls_per_{span}"));
    ErrorCode::CallLimit.error(format!(
        "`{name}` may be called at most {max} times in a {span}, and that is used up. Go on without it."
    ))
}

fn count(frame: Frame) -> Result<(), CallError> {
    let (name, options) = (&frame.tool.spec.name, &frame.tool.options);
    let mut tally = frame.batch.caps().tally.lock();
    for (max, counts, span) in [
        (options.max_calls_per_thread, &tally.thread, "thread"),
        (options.max_calls_per_turn, &tally.turn, "turn"),
    ] {
        if let Some(max) = max.filter(|max| counts.get(name).copied().unwrap_or(0) >= *max) {
            return Err(capped(frame, max, span));
        }
    }
    tally.add(name);
    Ok(())
}

async fn ask_storage(frame: Frame<'_>, args: &Object, counts_for_thread: bool) -> Result<(), CallError> {
    let (tool, facts, storage) = (frame.tool, frame.facts(), frame.batch.storage());
    let admit = |key: Key, calls, per| async move {
        let _turn = tool.gates.windows.lock(key).await;
        storage.admit(&key, calls, per).await
    };
    if let Some(limit @ RateLimit { calls, per, .. }) = &tool.options.rate_limit
        && let Some(wait) = admit(limit.key(frame, args)?, calls.get().into(), per.0).await?
    {
        Limits::hit("rate_limit");
        let (name, seconds) = (&tool.spec.name, wait.as_millis().div_ceil(1000));
        let message =
            format!("`{name}` is limited to {calls} calls per {per}. Try again in {seconds} seconds.");
        return Err(ErrorCode::RateLimited.error(message).retry_after(wait));
    }
    let (caps, name, space) = (frame.batch.caps(), &tool.spec.name, &facts.caller.space);
    match (
        &caps.counting,
        facts.home_thread().filter(|_| counts_for_thread),
        tool.options.max_calls_per_thread,
    ) {
        (Counting::InWindow, Some(thread), Some(max)) => {
            let refused =
                admit(space.key(&["cap", thread, name]), max, storage.settings().retention.0).await?;
            refused.map_or(Ok(()), |_| Err(capped(frame, max, "thread")))
        }
        (Counting::Shared { turn }, Some(thread), max_per_thread) => {
            let per_turn = (tool.options.max_calls_per_turn, &caps.before.turn, "turn", *turn);
            for (max, before, span, number) in [per_turn, (max_per_thread, &caps.before.thread, "thread", 0)]
            {
                let (Some(max), key) = (max, Key::of([name, span, &number.to_string()])) else { continue };
                let _in_message_order = tool.gates.windows.lock(space.key(&[thread, span])).await;
                if !storage
                    .count(&space.thread_key(thread), &key, before.get(name).copied().unwrap_or(0), max)
                    .await?
                {
                    return Err(capped(frame, max, span));
                }
            }
            Ok(())
        }
        _ => Ok(()),
    }
}
