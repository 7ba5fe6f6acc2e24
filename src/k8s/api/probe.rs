//! Telling whether a forward's or an exec's own connection is still alive.
//!
//! Silence alone proves nothing, since a paused program holds up all that is sent to it. A broken
//! watch alone proves nothing either, since proxies reset idle streams. So a connection is pinged when
//! a watch breaks, and given up only if nothing then arrives on it.

use std::{pin::Pin, sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, futures::OwnedNotified},
    time::sleep,
};

const PATIENCE: Duration = Duration::from_secs(10);

/// It belongs to the side that reads.
pub struct Probe {
    severed: Arc<Notify>,
    /// It is kept between reads, so that a break is not missed while the reader is held up.
    next_break: Pin<Box<OwnedNotified>>,
    /// Tells the side that writes to send a ping.
    pub ping: Arc<Notify>,
}

impl Probe {
    pub fn new(severed: Arc<Notify>) -> Self {
        let next_break = Box::pin(severed.clone().notified_owned());
        Self { severed, next_break, ping: Arc::default() }
    }

    /// What the read gives, or `None` if the connection is dead.
    pub async fn unless_dead<T>(&mut self, read: impl Future<Output = T>) -> Option<T> {
        let unanswered = async {
            self.next_break.as_mut().await;
            self.next_break.set(self.severed.clone().notified_owned());
            self.ping.notify_one();
            sleep(PATIENCE).await;
        };
        tokio::select! {
            biased;
            read = read => Some(read),
            () = unanswered => None,
        }
    }
}
