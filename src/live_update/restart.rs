//! Tells when a process that a live update restarted has been replaced by one that answers.
//!
//! A readiness probe is too slow to see such a restart, so the container's shell is asked instead.

use std::{
    sync::Weak,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use super::{replica::Replica, shell::Shell};
use crate::logs::Log;

/// The entrypoint that the `restart_process` extension gives an image. Its last step is the restart.
pub const WRAPPER: &str = "/tilt-restart-wrapper";
/// Most processes that are going to fail do so sooner.
const SURVIVAL: Duration = Duration::from_millis(300);
/// The new process may no longer want a port of the old one's, so it is not awaited for longer.
const PORT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub struct Restart {
    pub began: Instant,
    pub of: Restarted,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Restarted {
    /// The shell outlives it, and remembers how things were before.
    Process,
    /// It had this many listening sockets.
    Container(usize),
}

/// Zero if the container has no shell to ask.
pub async fn count_listeners(shell: &Shell) -> usize {
    let reply = shell.run("k_listeners; echo $k_count").await.ok();
    reply.and_then(|it| it.output.lines().last()?.parse().ok()).unwrap_or(0)
}

impl Restart {
    /// Returns once it is over, or a later restart has taken its place. False if the container has gone.
    pub async fn until_over(self, replica: Weak<Replica>, log: Log) -> bool {
        sleep(SURVIVAL).await;
        while let Some(replica) = replica.upgrade() {
            if *replica.restart.lock() != Some(self) {
                return true;
            }
            if self.is_over(&replica, &log).await {
                replica.restart.lock().take_if(|latest| *latest == self);
                return true;
            }
            drop(replica);
            sleep((self.began.elapsed() / 10).min(Duration::from_secs(1))).await;
        }
        false
    }

    async fn is_over(self, replica: &Replica, log: &Log) -> bool {
        let is_overdue = self.began.elapsed() > PORT_TIMEOUT;
        let before = match self.of {
            Restarted::Container(0) => return true,
            Restarted::Container(ports) => format!("k_ports={ports}; "),
            Restarted::Process => String::new(),
        };
        let code = before + if is_overdue { "k_restarted anyway" } else { "k_restarted" };
        match replica.shell.run(&code).await.map(|reply| reply.status) {
            Ok(0) => true,
            Ok(2) if is_overdue => {
                let name = replica.container.full_name();
                log.warn(format!("{name} listens on fewer ports than before its restart"));
                true
            }
            Ok(_) => false,
            // The new process may have ended its container, whose health will soon say so.
            Err(_) => is_overdue,
        }
    }
}
