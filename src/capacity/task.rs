//! What a request's tasks know about it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::runtime::{Handle, RuntimeFlavor};

use crate::units::Size;

/// Whom work is counted against.
#[derive(Clone)]
pub struct Account {
    /// `None` without `auth`, where there is nobody to leave room for.
    pub tenant: Option<Arc<str>>,
    pub memory: Size,
}

#[derive(Default)]
struct Request {
    account: OnceLock<Account>,
    /// It has large data, so any of its steps may be long.
    is_heavy: AtomicBool,
}

tokio::task_local!(static REQUEST: Arc<Request>);

/// Runs work as a part of the current request, or else as a new one.
pub fn accounted<F: Future>(work: F) -> impl Future<Output = F::Output> + use<F> {
    let request = REQUEST.try_get().unwrap_or_default();
    let mut work = Box::pin(work);
    let poll = std::future::poll_fn({
        let request = Arc::clone(&request);
        move |context| match request.is_heavy.load(Ordering::Relaxed) {
            true => step_aside(|| work.as_mut().poll(context)),
            false => work.as_mut().poll(context),
        }
    });
    REQUEST.scope(request, poll)
}

pub fn identify(account: impl FnOnce() -> Account) {
    let _ = REQUEST.try_with(|request| _ = request.account.get_or_init(account));
}

pub(super) fn account() -> Option<Account> {
    REQUEST.try_with(|request| request.account.get().cloned()).ok()?
}

pub fn tenant() -> Option<Arc<str>> {
    account()?.tenant
}

pub(super) fn mark_heavy() {
    let _ = REQUEST.try_with(|request| request.is_heavy.store(true, Ordering::Relaxed));
}

/// Hands this thread's other tasks to another thread, for as long as the work takes.
pub(super) fn step_aside<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
