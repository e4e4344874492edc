//! Systems without Landlock and seccomp, where a process runs only under `sandbox: none`.

use std::ffi::OsString;
use std::process::ExitCode;

use tokio::process::{Child, Command};

use super::Policy;

pub fn availability() -> Result<String, String> {
    Err("confining a process takes Landlock and seccomp, which only Linux on x86-64 or ARM64 has".to_owned())
}

pub fn confine_script_worker() {}

pub fn supervise(_policy: &Policy, _argv: &[OsString]) -> ExitCode {
    ExitCode::FAILURE
}

pub fn command(_policy: &Policy, argv: &[OsString]) -> std::io::Result<Command> {
    let (program, args) = argv.split_first().ok_or(std::io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(args).env_clear();
    Ok(command)
}

pub fn stop(child: &mut Child) {
    let _ = child.start_kill();
}
