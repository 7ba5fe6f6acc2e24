//! The processes of one command, as its keeper sees them.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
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
        // Whatever a request to stop misses is still killed, once the grace period is over.
        let mut targets = match signal {
            libc::SIGKILL => self.members(),
            _ => self.members_among(os::likely_descendants()),
        };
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

    /// The keeper's descendants.
    pub fn members(&mut self) -> Vec<Pid> {
        self.members_among(os::all_processes())
    }

    /// A session is inherited or newly made, never joined, so one member's ancestry settles it for
    /// all, and most of the process table need not be read.
    fn members_among(&mut self, processes: Vec<Pid>) -> Vec<Pid> {
        let keeper = getpid();
        // SAFETY: it takes and returns a number: 0 for a kernel thread, -1 for what has gone.
        let session_of = |pid: &Pid| unsafe { libc::getsid(pid.as_raw_pid()) };
        let mut sessions = processes.into_iter().into_group_map_by(session_of);
        let mut known = HashMap::from([(keeper, true)]);
        sessions.retain(|session, members| {
            let leader = members.iter().find(|pid| pid.as_raw_pid() == *session);
            let remembered = !os::ADOPTS_ORPHANS && self.sessions.contains(session);
            *session > 0 && (remembered || descends(*leader.unwrap_or(&members[0]), &mut known))
        });
        self.sessions = sessions.keys().copied().collect();
        sessions.into_values().flatten().filter(|pid| *pid != keeper).collect()
    }
}

/// Whether `pid` descends from the keeper. `known` remembers the answer for each ancestor passed.
fn descends(pid: Pid, known: &mut HashMap<Pid, bool>) -> bool {
    if let Some(answer) = known.get(&pid) {
        return *answer;
    }
    // Reused numbers could make a process seem to be its own ancestor.
    known.insert(pid, false);
    let answer = os::parent_of(pid).is_some_and(|parent| descends(parent, known));
    known.insert(pid, answer);
    answer
}

/// To a process, or to a group if `target` is negative. Says whether it was allowed.
fn send(target: i32, signal: i32) -> bool {
    // SAFETY: it takes and returns numbers.
    unsafe { libc::kill(target, signal) == 0 }
}
