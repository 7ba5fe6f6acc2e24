//! Noticing that the connections to Docker have gone silent, as after a laptop's sleep.
//!
//! A build or a push may say nothing for an hour, so its own connection proves nothing. Another is
//! opened with it, and pinged for as long as the work lasts: what silences one silences both.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{sleep, timeout};

use super::Docker;
use crate::{logs::Log, model::brief, process::Scope};

const PING_EVERY: Duration = Duration::from_secs(5);
/// A ping with no answer by then is worth a warning.
const LATE: Duration = Duration::from_secs(10);
/// How much longer it may take once a new connection has had its answer, or has been given up on.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
#[error("the connection to {0} went silent")]
pub struct WentSilent(String);

impl Docker {
    /// Cancels `work` and fails with [`WentSilent`] if the connections that it may be using die.
    pub async fn unless_silent<T, F: Future<Output = Result<T>>>(
        &self,
        scope: &Scope,
        work: impl FnOnce(Scope) -> F,
    ) -> Result<T> {
        let cancel = scope.cancel.child_token();
        let mut work = std::pin::pin!(work(Scope { cancel: cancel.clone(), ..scope.clone() }));
        tokio::select! {
            biased;
            result = &mut work => return result,
            () = self.until_silent(&scope.log) => cancel.cancel(),
        }
        work.await.map_err(|_| WentSilent(self.endpoint.address.clone()).into())
    }

    /// A connection that is refused or closed is no silence: the work hears of that by itself.
    async fn until_silent(&self, log: &Log) {
        loop {
            let opening = self.answer_unless_silent(self.transport.ping_connection(), log);
            let Some(connection) = opening.await else { return };
            sleep(PING_EVERY).await;
            let Ok(mut connection) = connection else { continue };
            loop {
                match self.answer_unless_silent(connection.ping(), log).await {
                    None => return,
                    Some(Err(_)) => break,
                    Some(Ok(())) => sleep(PING_EVERY).await,
                }
            }
        }
    }

    /// An engine that is only busy is as slow on a new connection, and answers the old one first.
    async fn answer_unless_silent<T>(&self, ping: impl Future<Output = T>, log: &Log) -> Option<T> {
        let mut ping = std::pin::pin!(ping);
        if let Ok(answer) = timeout(LATE, &mut ping).await {
            return Some(answer);
        }
        log.warn(format!("Docker has not answered for {}", brief(LATE)));
        let given_up = async {
            self.ping().await.ok();
            sleep(GRACE).await;
        };
        tokio::select! {
            answer = ping => {
                log.info("Docker answers again");
                Some(answer)
            }
            () = given_up => None,
        }
    }
}
