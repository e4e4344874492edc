//! Landlock and seccomp, which need no privileges.
//!
//! A small supervisor starts the program from a thread that has confined itself. It stays outside the
//! sandbox to answer the system calls that need judgement, to count memory and processes, and to kill
//! every descendant at the end.

mod family;
mod filesystem;
mod mediator;
mod supervisor;
mod sys;
mod syscalls;

use std::ffi::OsString;

use tokio::process::{Child, Command};

pub use supervisor::supervise;

use super::{Policy, SUPERVISOR_COMMAND, landlock_abi_cap, own_program};
use crate::json;

/// Landlock learned to guard truncation in its third version, and signals in its sixth.
const ABI_WITH_TRUNCATE: i32 = 3;
const ABI_WITH_SIGNALS: i32 = 6;

fn landlock_abi(cap: Option<i32>) -> i32 {
    sys::landlock_abi().min(cap.unwrap_or(i32::MAX))
}

/// What this kernel enforces, or why it cannot confine a process.
pub fn availability() -> Result<String, String> {
    let abi = landlock_abi(landlock_abi_cap());
    if abi < 1 {
        return Err("this kernel has no Landlock (it needs Linux 5.13, with Landlock enabled)".to_owned());
    }
    if !sys::has_seccomp_notifications() {
        return Err("this kernel has no seccomp notifications".to_owned());
    }
    let guard_of = |since| if abi >= since { "Landlock" } else { "seccomp" };
    Ok(format!(
        "Landlock ABI {abi} guards files; seccomp guards the network and file modes; {} guards truncation; {} guards signals",
        guard_of(ABI_WITH_TRUNCATE),
        guard_of(ABI_WITH_SIGNALS),
    ))
}

/// A second wall, behind an engine that has no I/O of its own. So it is put up only where it can be.
pub fn confine_script_worker() {
    let policy = Policy::default();
    let _ = sys::drop_capabilities();
    let _ = filesystem::restrict(&policy, landlock_abi(None), false);
    let _ = syscalls::forbid(&policy, landlock_abi(None));
}

pub fn command(policy: &Policy, argv: &[OsString]) -> std::io::Result<Command> {
    let mut command = own_program(SUPERVISOR_COMMAND)?;
    command.arg(json::to_string(policy)).arg("--").args(argv);
    Ok(command)
}

/// The supervisor kills the rest before it exits, so it must be asked and not killed.
pub fn stop(child: &mut Child) {
    if let Some(pid) = child.id() {
        sys::signal(pid.cast_signed(), libc::SIGTERM);
    }
}
