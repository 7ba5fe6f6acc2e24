//! The keeper's own process: orders come in over its socket, and each command's ending goes out.

use std::{
    convert::Infallible,
    io::{self, Read},
    mem,
    os::{
        fd::{IntoRawFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::Command,
    ptr,
    sync::atomic::{AtomicI32, Ordering},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Pid, ioctl_tiocsctty, setsid},
};

use super::{
    tree::Tree,
    wire::{self, CommandSpec, Ending, Leftovers, Order, Started},
};
use crate::{formats::text::to_os, process::os};

/// What a finished command's group gets to flush its output or to turn into a daemon.
const LINGER: Duration = Duration::from_millis(50);
/// The grace period once kilter has died: short, since the next kilter will want the ports.
const ORPHAN_GRACE: Duration = Duration::from_millis(500);
/// After this, whatever SIGKILL has not ended is given up on.
const KILL_PATIENCE: Duration = Duration::from_secs(5);
/// How often a tree that is ending is looked at. Only a child's exit wakes its parent.
const TICK: Duration = Duration::from_millis(10);

/// Runs one command after another, until kilter has gone or a command has left a daemon behind.
pub fn serve(kilter: UnixStream) -> io::Result<Infallible> {
    setsid()?;
    os::adopt_orphans()?;
    let keeper = Keeper { kilter, alarm: catch_signals()? };
    loop {
        let (Order::Start(spec), streams) = wire::receive(&keeper.kilter)? else { continue };
        let started: Started = start(&spec, streams).map_err(|error| error.to_string());
        // If kilter has died, `keep` finds out.
        let _ = wire::send(&keeper.kilter, &started, &[]);
        if let Some(leader) = started.ok().and_then(|pid| Pid::from_raw(pid as i32)) {
            let mut tree = Tree::new(leader);
            let ending = keeper.keep(&mut tree, &spec);
            let _ = wire::send(&keeper.kilter, &ending, &[]);
            if !ending.idle {
                keeper.guard_group(&mut tree);
                return Err(io::Error::other("a daemon stays behind"));
            }
        }
    }
}

fn start(spec: &CommandSpec, streams: Vec<OwnedFd>) -> io::Result<u32> {
    let [stdin, stdout, stderr] = streams.try_into().map_err(|_| rustix::io::Errno::MFILE)?;
    let mut command = Command::new(&spec.program);
    command
        .arg0(to_os(&spec.argv[0]))
        .args(spec.argv[1..].iter().map(|word| to_os(word)))
        .current_dir(&spec.dir);
    command.env_clear().envs(&spec.vars);
    command.stdin::<OwnedFd>(stdin).stdout::<OwnedFd>(stdout).stderr::<OwnedFd>(stderr);
    if spec.tty {
        let own_terminal = || Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?);
        // SAFETY: two system calls, in a process with one thread.
        unsafe { command.pre_exec(own_terminal) };
    } else {
        // The keeper's session, which has no terminal, is the command's alone.
        command.process_group(0);
    }
    Ok(command.spawn()?.id())
}

struct Keeper {
    kilter: UnixStream,
    /// Readable after a signal.
    alarm: &'static UnixStream,
}

impl Keeper {
    fn keep(&self, tree: &mut Tree, spec: &CommandSpec) -> Ending {
        let mut stopping = false;
        loop {
            tree.reap();
            if let Some(wait_status) = tree.status() {
                if !stopping && spec.leftovers != Leftovers::AllKilled {
                    if spec.leftovers == Leftovers::GroupKilled {
                        self.clear_group(tree);
                    }
                    return Ending { wait_status, survivors: 0, idle: tree.is_empty() };
                } else if !stopping || tree.is_empty() {
                    return self.kill(tree);
                }
            }
            if !self.wait(true, (stopping && !os::ADOPTS_ORPHANS).then_some(TICK)) {
                continue;
            }
            stopping = true;
            match wire::receive(&self.kilter) {
                Ok((Order::Spare, _)) => {}
                Ok((Order::Signal, _)) => tree.signal(spec.stop_signal),
                Ok((Order::Kill | Order::Start(_), _)) => return self.kill(tree),
                Err(_kilter_has_gone) => {
                    tree.signal(spec.stop_signal);
                    self.until(ORPHAN_GRACE, || tree.is_empty());
                    return self.kill(tree);
                }
            }
        }
    }

    fn clear_group(&self, tree: &mut Tree) {
        if !self.until(LINGER, || tree.group_is_empty()) {
            self.until(KILL_PATIENCE, || tree.kill_group() == 0);
        }
    }

    /// Waits until the command's group has ended by itself, or kills it once kilter has gone.
    fn guard_group(&self, tree: &mut Tree) {
        while !tree.group_is_empty() {
            if self.wait(true, None) {
                return self.clear_group(tree);
            }
        }
    }

    fn kill(&self, tree: &mut Tree) -> Ending {
        // Again and again, since a process can fork between being found and being killed.
        let idle = self.until(KILL_PATIENCE, || {
            let empty = tree.is_empty();
            if !empty {
                tree.signal(libc::SIGKILL);
            }
            empty
        });
        let survivors = if idle { 0 } else { tree.members().len() };
        Ending { wait_status: tree.status().unwrap_or(libc::SIGKILL), survivors, idle }
    }

    fn until(&self, patience: Duration, mut done: impl FnMut() -> bool) -> bool {
        let began = Instant::now();
        while !done() {
            if began.elapsed() > patience {
                return false;
            }
            self.wait(false, Some(TICK));
        }
        true
    }

    /// Sleeps until a signal, the timeout, or an order from kilter. Returns true for an order.
    fn wait(&self, for_kilter: bool, timeout: Option<Duration>) -> bool {
        let mut fds = [self.alarm, &self.kilter].map(|fd| PollFd::new(fd, PollFlags::IN));
        let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
        let _interrupted = poll(&mut fds[..1 + usize::from(for_kilter)], timeout.as_ref());
        let _silent = { self.alarm }.read(&mut [0; 256]);
        !fds[1].revents().is_empty()
    }
}

/// A keeper must outlast any signal that is meant for its tree. Signals are caught and not ignored,
/// so that commands start with the defaults.
fn catch_signals() -> io::Result<&'static UnixStream> {
    static BELL: AtomicI32 = AtomicI32::new(-1);
    extern "C" fn ring(_: i32) {
        // SAFETY: `write` may be called in a handler. It only fails if the alarm is ringing already.
        unsafe { libc::write(BELL.load(Ordering::Relaxed), [0u8].as_ptr().cast(), 1) };
    }
    let (alarm, bell) = UnixStream::pair()?;
    alarm.set_nonblocking(true)?;
    bell.set_nonblocking(true)?;
    BELL.store(bell.into_raw_fd(), Ordering::Relaxed);
    use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    for signal in [SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2] {
        // SAFETY: see `ring`.
        unsafe { libc::signal(signal, ring as extern "C" fn(i32) as libc::sighandler_t) };
    }
    // SAFETY: all zeros is the empty set. Whoever started kilter may have blocked signals.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
    // It is never closed: ringing would then raise SIGPIPE, which rings again, without end.
    Ok(Box::leak(Box::new(alarm)))
}
