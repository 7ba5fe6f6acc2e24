//! A keeper, as kilter sees it.

use std::{
    io,
    os::{fd::BorrowedFd, unix::net::UnixStream},
};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use rustix::{
    net::{RecvFlags, recv},
    process::{Pid, Signal, kill_process_group},
};
use tokio::io::{Interest, unix::AsyncFd};

use super::{
    fork_server,
    wire::{self, CommandSpec, Ending, Order, Started},
};
use crate::process::output::when_readable;

static IDLE: Mutex<Vec<UnixStream>> = Mutex::new(Vec::new());
const MAX_IDLE: usize = 16;
/// Keepers that look after background jobs, for as long as these sockets stay open.
static GUARDING: Mutex<Vec<UnixStream>> = Mutex::new(Vec::new());

/// A keeper with a command. Dropping it kills the command's tree.
pub struct Keeper {
    /// `None` only once released.
    socket: Option<AsyncFd<UnixStream>>,
    pid: u32,
}

impl Keeper {
    /// Blocks until the program has been executed, as any spawn does.
    pub fn start(spec: CommandSpec, streams: [BorrowedFd; 3]) -> Result<Self> {
        let start = Order::Start(spec);
        let idle = IDLE.lock().pop();
        // Somebody may have killed an idle one.
        let socket = match idle.filter(|idle| wire::send(idle, &start, &streams).is_ok()) {
            Some(socket) => socket,
            None => {
                let socket = fork_server::new_keeper().context("cannot start a helper process")?;
                wire::send(&socket, &start, &streams)?;
                socket
            }
        };
        let (started, _) = wire::receive::<Started>(&socket).context("its helper process died")?;
        let pid = started.map_err(|error| anyhow!(error))?;
        Ok(Self { socket: Some(when_readable(socket)?), pid })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn spare(&self) {
        self.order(Order::Spare);
    }

    pub fn signal(&self) {
        self.order(Order::Signal);
    }

    pub fn kill(&self) {
        self.order(Order::Kill);
    }

    pub async fn ending(&self) -> Ending {
        let Some(socket) = &self.socket else { return Ending::KILLED };
        let receive = |socket: &UnixStream| -> io::Result<Ending> {
            // The socket blocks, but a message this small arrives whole.
            peek(socket)?;
            Ok(wire::receive(socket)?.0)
        };
        socket.async_io(Interest::READABLE, receive).await.unwrap_or_else(|_| {
            // The keeper itself was killed. The command's group is all that can still be found.
            let _ = Pid::from_raw(self.pid as i32).map(|id| kill_process_group(id, Signal::KILL));
            Ending::KILLED
        })
    }

    pub fn release(mut self, ending: Ending) {
        let socket = self.socket.take().map(AsyncFd::into_inner);
        if ending.idle {
            let mut idle = IDLE.lock();
            idle.extend(socket);
            idle.truncate(MAX_IDLE);
        } else {
            let mut guarding = GUARDING.lock();
            guarding.retain(|socket| peek(socket).is_err());
            guarding.extend(socket);
        }
    }

    /// A keeper that has finished ignores it, and one that has died shows in `ending`.
    fn order(&self, order: Order) {
        if let Some(socket) = &self.socket {
            let _ = wire::send(socket.get_ref(), &order, &[]);
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Fails if the socket is open and has nothing to read.
fn peek(socket: &UnixStream) -> io::Result<()> {
    Ok(recv(socket, &mut [0], RecvFlags::PEEK | RecvFlags::DONTWAIT).map(drop)?)
}
