//! The processes of one job, as its keeper sees them.

use std::collections::{HashMap, HashSet};

use rustix::process::{Pid, WaitOptions, getpgid, getpid, test_kill_process_group, wait};

use crate::process::os;

pub struct Tree {
    /// The command itself, whose pid is also that of its group.
    leader: Pid,
    status: Option<i32>,
    childless: bool,
    /// Every member of these descends from the keeper. Where orphans cannot be adopted, this is
    /// how they are still found.
    sessions: HashSet<i32>,
}

impl Tree {
    pub fn new(leader: Pid) -> Self {
        let sessions = [getpid(), leader].map(|pid| pid.as_raw_pid()).into();
        Self { leader, status: None, childless: false, sessions }
    }

    /// The leader's wait status, once it has been reaped.
    pub fn status(&self) -> Option<i32> {
        self.status
    }

    pub fn reap(&mut self) {
        self.childless = loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid == self.leader => {
                    self.status.get_or_insert(status.as_raw());
                }
                Ok(Some(_orphan)) => {}
                Ok(None) => break false,
                Err(_no_children) => break true,
            }
        };
    }

    pub fn is_empty(&mut self) -> bool {
        self.reap();
        self.childless && (os::ADOPTS_ORPHANS || self.members().is_empty())
    }

    pub fn group_is_empty(&mut self) -> bool {
        self.is_empty() || test_kill_process_group(self.leader).is_err()
    }

    /// Sends each member the signal once, and wakes those that are suspended.
    pub fn signal(&mut self, signal: i32) {
        let mut targets = self.members();
        // A signal to a group also reaches what is being forked, but a group's number is only
        // known to be ours while its leader has not been reaped.
        let group = self.status.is_none().then(|| {
            targets.retain(|pid| getpgid(Some(*pid)) != Ok(self.leader));
            -self.leader.as_raw_pid()
        });
        for target in group.into_iter().chain(targets.iter().map(|pid| pid.as_raw_pid())) {
            send(target, signal);
            send(target, libc::SIGCONT);
        }
    }

    /// Kills what is in the leader's group, and says how many that was.
    pub fn kill_group(&mut self) -> usize {
        self.reap();
        let group = self.members().into_iter().filter(|pid| getpgid(Some(*pid)) == Ok(self.leader));
        group.filter(|pid| send(pid.as_raw_pid(), libc::SIGKILL)).count()
    }

    /// The keeper's descendants. It reads the whole process table.
    pub fn members(&mut self) -> Vec<Pid> {
        let keeper = getpid();
        let mut children: HashMap<Pid, Vec<(Pid, i32)>> = HashMap::new();
        let mut found = Vec::new();
        for pid in os::all_processes() {
            // SAFETY: it takes and returns a number: 0 for a kernel thread, -1 for what has gone.
            let session = unsafe { libc::getsid(pid.as_raw_pid()) };
            let Some(parent) = (session > 0).then(|| os::parent_of(pid)).flatten() else {
                continue;
            };
            let adrift = !os::ADOPTS_ORPHANS && self.sessions.contains(&session);
            match pid == keeper || adrift {
                true => found.push((pid, session)),
                false => children.entry(parent).or_default().push((pid, session)),
            }
        }
        let mut next = 0;
        while let Some((pid, _)) = found.get(next) {
            found.extend(children.remove(pid).unwrap_or_default());
            next += 1;
        }
        self.sessions = found.iter().map(|(_, session)| *session).collect();
        found.into_iter().map(|(pid, _)| pid).filter(|pid| *pid != keeper).collect()
    }
}

/// To a process, or to a group if `target` is negative. Says whether it was allowed.
fn send(target: i32, signal: i32) -> bool {
    // SAFETY: it takes and returns numbers.
    unsafe { libc::kill(target, signal) == 0 }
}
