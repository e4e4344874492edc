//! The lines of JSON that the server and a worker exchange.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::model::Readings;

/// What a script is a function of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    Tool,
    Interceptor,
    ErrorHandler,
    ModelsCode,
}

impl Role {
    pub fn parameters(self) -> &'static str {
        match self {
            Self::Tool => "args, rt",
            Self::Interceptor => "request, next, rt",
            Self::ErrorHandler => "error, rt",
            Self::ModelsCode => "tools",
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum ToWorker<'a> {
    Define {
        script: u64,
        role: Role,
        source: Cow<'a, str>,
    },
    /// A batch's state, sent once for all of its calls on this worker.
    ShareState {
        state: u64,
        #[serde(borrow)]
        channels: &'a RawValue,
    },
    DropState {
        state: u64,
    },
    Start {
        call: u64,
        script: u64,
        /// With `clock`, all that could make a replay differ from the first run.
        seed: u64,
        clock: Cow<'a, Readings>,
        /// Absent to only parse the script.
        #[serde(borrow)]
        input: Option<&'a RawValue>,
    },
    Reply {
        call: u64,
        request: u32,
        answer: &'a RawValue,
    },
    /// Asks for an `Idle`, which so comes after all that the frames before this one led to.
    Probe {
        call: u64,
    },
    Forget {
        call: u64,
    },
    /// Follows the last frame sent before the server heard of a stall.
    Reopen,
}

/// What a call's last answer is. runtime.js knows these by their numbers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum AnswerKind {
    Value,
    /// The fields of `rt.result`.
    Rich,
    Error,
}

#[derive(Serialize, Deserialize)]
pub enum FromWorker {
    Request {
        call: u64,
        request: u32,
        clock: Readings,
        body: Box<RawValue>,
    },
    Done {
        call: u64,
        kind: AnswerKind,
        answer: Box<RawValue>,
    },
    Idle {
        call: u64,
        clock: Readings,
    },
    /// This call has run for too long without a pause, and the worker has given up all others.
    Stalled {
        call: u64,
    },
    /// The heap has passed this size for the first time.
    Grown {
        bytes: usize,
    },
    /// Memory ran out during this call. The worker exits.
    Exhausted {
        call: u64,
    },
    /// The shared context was damaged. The worker exits, through no fault of its other calls.
    Retired,
}

pub fn append(buffer: &mut Vec<u8>, frame: &impl Serialize) {
    serde_json::to_writer(&mut *buffer, frame).expect("frames are plain data");
    buffer.push(b'\n');
}
