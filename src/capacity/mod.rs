//! What all requests share, and how no one of them, and no one tenant, takes all of it.
//!
//! Code deep in a request finds out whom it works for from its task, so a limit is one line where the work is done.

pub mod descriptors;
pub mod long_work;
pub mod memory;
mod places;
mod task;

pub use places::{Place, Places};
pub use task::{Account, accounted, identify, tenant};

/// The part of a limit that one tenant may take, where there are others to leave room for.
pub fn share(limit: usize) -> usize {
    (limit - limit / 4).min(limit.saturating_sub(1)).max(1)
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
