//! Plans and progress as the ledger holds them.
//!
//! These types are a released format: a field may be added with a default, and none renamed or removed.

mod plan;
mod progress;

pub use plan::{decode_mark, decode_plan, encode_plan};
pub use progress::{decode_progress, encode_progress};
