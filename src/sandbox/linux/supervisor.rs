//! The process between the server and a confined program.

use std::error::Error;
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use libc::pid_t;

use super::family::Census;
use super::mediator::Mediator;
use super::{family, filesystem, landlock_abi, sys, syscalls};
use crate::sandbox::{NOTICE, Policy, parent_id};
use crate::units::Size;

const COUNT_INTERVAL: Duration = Duration::from_millis(25);
/// As a shell reports a command that it could not run, and one that was killed.
const CANNOT_RUN: u8 = 126;
const KILLED: u8 = 137;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Runs a program under a policy, and exits as it did.
pub fn supervise(policy: &Policy, argv: &[OsString]) -> ExitCode {
    let server = parent_id();
    sys::catch_termination();
    let writable = policy.write.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let passages = filesystem::Readable::named_in(policy).passages;
    let mediator = Mediator { writable, passages, file_size: policy.file_size };
    let mut known = Vec::new();
    let ended = start(policy, &mediator, argv).map(|(pid, listener)| {
        let mut census = Census::starting_with(pid);
        let ended = watch(policy, &mediator, pid, &mut census, listener.as_ref(), server);
        known = census.members;
        ended
    });
    family::kill_all(known);
    let (code, notice) = match ended {
        Ok(Ok(code)) => return code.into(),
        Ok(Err(limit)) => (KILLED, limit),
        Err(error) => (CANNOT_RUN, format!("the program could not be started: {error}")),
    };
    eprintln!("{NOTICE}{notice}");
    code.into()
}

fn start(policy: &Policy, mediator: &Mediator, argv: &[OsString]) -> Result<(pid_t, Option<OwnedFd>)> {
    let (program, args) = argv.split_first().ok_or("there is no program")?;
    sys::adopt_orphans()?;
    if policy.confine {
        sys::drop_capabilities()?;
    }
    // Landlock and seccomp bind one thread and all that it starts, so this one stays free.
    let confine_and_spawn = || {
        let listener = policy.confine.then(|| confine(policy, mediator)).transpose()?;
        let mut command = Command::new(program);
        sys::isolate(command.args(args), policy.memory, policy.file_size);
        Ok((command.spawn()?.id().cast_signed(), listener))
    };
    std::thread::scope(|scope| scope.spawn(confine_and_spawn).join())
        .unwrap_or_else(|_| Err("it panicked".into()))
}

fn confine(policy: &Policy, mediator: &Mediator) -> Result<OwnedFd> {
    let abi = landlock_abi(policy.landlock_abi_cap);
    if !filesystem::restrict(policy, abi, true)? {
        return Err("this kernel does not enforce Landlock".into());
    }
    syscalls::forbid(policy, abi)?;
    syscalls::mediate(abi, !mediator.passages.is_empty())
}

/// Gives the program's exit code, or the limit that it broke.
fn watch(
    policy: &Policy,
    mediator: &Mediator,
    pid: pid_t,
    census: &mut Census,
    listener: Option<&OwnedFd>,
    server: u32,
) -> std::result::Result<u8, String> {
    let (listener, ended) = (listener.map(AsFd::as_fd), sys::watch_process(pid).ok());
    let mut counted = Instant::now();
    while !sys::was_asked_to_stop() && parent_id() == server {
        if sys::wait_readable([listener, ended.as_ref().map(AsFd::as_fd)], COUNT_INTERVAL) {
            listener.into_iter().for_each(|listener| mediator.answer(listener));
        }
        while let Ok(Some((reaped, status))) = sys::reap() {
            if reaped == pid {
                return Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8);
            }
        }
        if counted.elapsed() >= COUNT_INTERVAL {
            counted = Instant::now();
            census.update();
            if census.members.len() > policy.processes {
                return Err(format!(
                    "stopped at more than {} processes (`limits.processes`)",
                    policy.processes
                ));
            }
            if census.members.iter().copied().map(family::memory_of).sum::<u64>() > policy.memory {
                return Err(format!(
                    "stopped at more than {} of memory (`limits.process_memory`)",
                    Size(policy.memory)
                ));
            }
        }
    }
    Ok(KILLED)
}
