//! Starting the services that are asked for together with one call of Compose.
//!
//! Compose is not safe to call twice at once while it creates a project's networks and volumes. So
//! calls take turns up to the point where Compose turns to containers, and overlap from there.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{progress::Progress, tool};
use crate::{
    model::*,
    process::{Canceled, Scope, Sink},
};

/// How long the first service waits for others to join its call. It is a small part of Compose's own start.
const GATHER: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Batches {
    waiting: Mutex<Vec<Member>>,
    /// By project name.
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

struct Member {
    service: ComposeService,
    /// Only services that agree on this share a call.
    force: bool,
    scope: Scope,
    /// Gets `None` if the shared call failed. The service then tries alone, to learn whether it was the cause.
    done: oneshot::Sender<Option<Result<()>>>,
}

type Turn = tokio::sync::OwnedMutexGuard<()>;

impl Batches {
    /// A cancelled service that shares its call returns when that does, so that it is never started
    /// after its removal.
    pub async fn up(
        self: &Arc<Self>,
        service: &ComposeService,
        force: bool,
        scope: &Scope,
    ) -> Result<()> {
        let (done, result) = oneshot::channel();
        self.waiting.lock().push(Member {
            service: service.clone(),
            force,
            scope: scope.clone(),
            done,
        });
        tokio::spawn(self.clone().lead(service.project.clone(), force));
        match result.await? {
            _ if scope.cancel.is_cancelled() => Err(Canceled.into()),
            Some(result) => result,
            None => {
                call(&[(service, scope)], force, self.turn(&service.project.name).await).await.0
            }
        }
    }

    pub async fn turn(&self, project: &str) -> Turn {
        let turns = self.turns.lock().entry(project.to_owned()).or_default().clone();
        turns.lock_owned().await
    }

    /// Starts all that is waiting, unless another leader has.
    async fn lead(self: Arc<Self>, project: Arc<ComposeProject>, force: bool) {
        tokio::time::sleep(GATHER).await;
        let turn = self.turn(&project.name).await;
        let fits = |it: &mut Member| it.service.project == project && it.force == force;
        let mut members: Vec<_> = self.waiting.lock().extract_if(.., fits).collect();
        for canceled in members.extract_if(.., |it| it.scope.cancel.is_cancelled()) {
            canceled.done.send(None).ok();
        }
        if members.is_empty() {
            return;
        }
        let services: Vec<_> = members.iter().map(|it| (&it.service, &it.scope)).collect();
        let (result, started) = call(&services, force, turn).await;
        if members.len() == 1 {
            members.remove(0).done.send(Some(result)).ok();
        } else {
            // Starting a one-shot service again would run it twice.
            for (member, started) in members.into_iter().zip(started) {
                member.done.send((result.is_ok() || started).then_some(Ok(()))).ok();
            }
        }
    }
}

/// It is cancelled once every one of the services is. Also says which of them were started.
async fn call(
    services: &[(&ComposeService, &Scope)],
    force: bool,
    turn: Turn,
) -> (Result<()>, Vec<bool>) {
    let (first, scope) = services[0];
    let scope = Scope { cancel: CancellationToken::new(), ..scope.clone() };
    let mut args = vec!["up", "--detach", "--no-deps", "--no-build"];
    args.extend(force.then_some("--force-recreate"));
    args.push("--");
    args.extend(services.iter().map(|(it, _)| it.service.as_str()));

    let progress = Arc::new(Mutex::new(Progress::new(services, turn)));
    let sink = || {
        let progress = progress.clone();
        Sink::With(Box::new(move |bytes| progress.lock().write(bytes)))
    };
    let cancel = async {
        join_all(services.iter().map(|(_, it)| it.cancel.cancelled())).await;
        scope.cancel.cancel();
        std::future::pending().await
    };
    let run = tool::run(&first.project, &args, &scope, |it| it.stdout(sink()).stderr(sink()));
    let result = tokio::select! { result = run => result, never = cancel => never };
    let mut progress = progress.lock();
    (progress.finish(result.map(drop)), progress.started())
}
