//! The supervisor's descendants, as `/proc` shows them.

use std::fs;
use std::time::Duration;

use libc::pid_t;

use super::sys;

fn own_pid() -> pid_t {
    std::process::id().cast_signed()
}

/// A process's parent and group.
fn lineage(pid: pid_t) -> Option<(pid_t, pid_t)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes first, in brackets, and may hold anything.
    let after_name = &stat[stat.iter().rposition(|byte| *byte == b')')? + 1..];
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace().skip(1).map(str::parse);
    Some((fields.next()?.ok()?, fields.next()?.ok()?))
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = pid_t> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `None` if there is no such process.
pub fn is_member(pid: pid_t) -> Option<bool> {
    let ancestors = std::iter::successors(Some(lineage(pid)?.0), |pid| Some(lineage(*pid)?.0));
    Some(ancestors.take(4096).any(|ancestor| ancestor == own_pid()))
}

pub fn has_group(group: pid_t) -> bool {
    members().into_iter().any(|pid| lineage(pid).is_some_and(|(_, own)| own == group))
}

pub fn members() -> Vec<pid_t> {
    // Not every kernel is built with the lists of children.
    if !fs::exists("/proc/thread-self/children").unwrap_or(false) {
        return numbered_entries("/proc").filter(|pid| is_member(*pid) == Some(true)).collect();
    }
    let mut found = vec![own_pid()];
    let mut next = 0;
    while let Some(pid) = found.get(next).copied() {
        for thread in numbered_entries(&format!("/proc/{pid}/task")) {
            let children =
                fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).unwrap_or_default();
            found.extend(children.split_whitespace().filter_map(|child| child.parse::<pid_t>().ok()));
        }
        next += 1;
    }
    found.split_off(1)
}

/// The memory that is a process's own: not the files that it maps, which the system can drop.
pub fn memory_of(pid: pid_t) -> u64 {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let kibibytes = |line: &str| {
        let amount = line.strip_prefix("RssAnon:").or_else(|| line.strip_prefix("RssShmem:"))?;
        amount.split_whitespace().next()?.parse::<u64>().ok()
    };
    String::from_utf8_lossy(&status).lines().filter_map(kibibytes).sum::<u64>() * 1024
}

/// Returns once no descendant is left. The children of each one killed become this process's own.
pub fn kill_all() {
    loop {
        match sys::reap() {
            Ok(Some(_)) => continue,
            Ok(None) => {}
            Err(_) => return,
        }
        for pid in members() {
            // The whole group at once, or a process that forks and exits in a loop could keep ahead.
            let group =
                lineage(pid).map(|(_, group)| group).filter(|group| *group > 1 && *group != own_pid());
            group.into_iter().for_each(|group| sys::signal(-group, libc::SIGKILL));
            sys::signal(pid, libc::SIGKILL);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}
