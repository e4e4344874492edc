//! The vocabulary that every other module speaks.

mod call;
mod error;
mod facts;
mod host;
mod limits;
mod output;
mod principal;
mod refusal;
mod secrets;
mod spec;

pub use call::Call;
pub use error::{CallError, ErrorCode};
pub use facts::{Facts, Key, State};
pub use host::{
    Delegate, Host, JobRequest, MessagesRequest, Question, Readings, Replay, Service, StoreRequest,
    WaitRequest, finish_requests,
};
pub use limits::{Limits, MAX_ID_BYTES, check_id};
pub use output::{Block, Content, FileRef, Outcome, Output};
pub use principal::{Credential, Principal, Scope, Space};
pub use refusal::{Refusal, RefusalCode};
pub use secrets::Secrets;
pub use spec::{Effect, Example, Native, ToolSpec, is_tool_name, name_as_meant, to_tool_name};
