//! Port-forwards: a local port whose connections are carried to whichever pod is best at the time.

mod listener;
mod spdy;
mod upgrade;

use std::{io, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use bytes::BytesMut;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::{Semaphore, mpsc, watch},
    task::JoinSet,
    time::{sleep, timeout},
};

pub use listener::Address;

use self::{
    listener::Listener,
    spdy::{Incoming, Session, Tunnel},
};
use super::api::Api;
use crate::logs::Log;

/// How long the local port stays open, and its clients wait, while there is no pod.
const BETWEEN_PODS: Duration = Duration::from_secs(30);
/// A session that takes longer to open, or to accept a connection, has gone silent.
const SILENCE: Duration = Duration::from_secs(10);
/// A port that cannot be opened is tried this often.
const RETRY: Duration = Duration::from_secs(1);
/// Finding the program that holds a port costs far more than a try.
const TRIES_PER_SEARCH: u32 = 10;
const CHUNK: usize = 32 * 1024;
/// A connection that stalls holds up its whole session, so each gets its own. But a session costs the
/// API server and the node a connection each, so beyond this many they are shared.
const SESSIONS: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    pub namespace: String,
    pub pod: String,
    /// A StatefulSet's next pod has the same name.
    pub uid: String,
    pub port: u16,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Binding {
    #[default]
    Untried,
    /// The port can be opened, and will be once there is a pod.
    Free,
    Open(u16),
    /// It is tried again.
    Failed(String),
}

/// The pod for new connections, and then those whose open connections may stay.
type Destinations = watch::Receiver<Vec<Destination>>;

/// Runs until dropped.
pub async fn forward(
    api: Api,
    address: Address,
    mut destinations: Destinations,
    log: Log,
    report: impl Fn(Binding),
) {
    let forwarder = Arc::new(Forwarder {
        api,
        log,
        sessions: <_>::default(),
        openings: Semaphore::new(SESSIONS),
        last_error: <_>::default(),
    });
    let mut failures = 0;
    loop {
        let listener = match Listener::bind(&address, forwarder.log.name()).await {
            Ok(listener) => listener,
            Err(refusal) => {
                if failures % TRIES_PER_SEARCH == 0 {
                    let problem = refusal.explain(&address).await;
                    forwarder.complain(format!("{problem}; trying again until it works"));
                    report(Binding::Failed(problem));
                }
                failures += 1;
                sleep(RETRY).await;
                continue;
            }
        };
        failures = 0;
        if !destinations.borrow().is_empty() {
            report(Binding::Open(listener.port));
            forwarder.serve(&listener, destinations.clone()).await;
        }
        drop(listener);
        report(Binding::Free);
        if destinations.wait_for(|all| !all.is_empty()).await.is_err() {
            return;
        }
    }
}

struct Forwarder {
    api: Api,
    log: Log,
    /// Each with the uid of the pod that it leads to. They are opened for clients, and used again.
    sessions: Mutex<Vec<(String, Arc<Session>)>>,
    /// Keeps a burst of clients from opening a session each.
    openings: Semaphore,
    /// The last error that was logged. It is not repeated for each client that retries.
    last_error: Mutex<String>,
}

impl Forwarder {
    /// Accepts clients until there has been no pod for a while.
    async fn serve(self: &Arc<Self>, listener: &Listener, destinations: Destinations) {
        let mut clients = JoinSet::new();
        let mut watched = destinations.clone();
        let deserted = async {
            while watched.wait_for(Vec::is_empty).await.is_ok()
                && timeout(BETWEEN_PODS, watched.wait_for(|all| !all.is_empty())).await.is_ok()
            {
            }
        };
        tokio::pin!(deserted);
        loop {
            tokio::select! {
                () = &mut deserted => return,
                Some(_) = clients.join_next() => {}
                client = listener.accept() => match client {
                    Ok(client) => drop(clients.spawn(self.clone().carry(client, destinations.clone()))),
                    Err(error) => {
                        self.complain(format!("cannot accept a connection: {error}"));
                        sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
    }

    /// Ends when its pod is replaced, or a browser would go on showing the old one's pages.
    async fn carry(self: Arc<Self>, client: TcpStream, mut destinations: Destinations) {
        let some = destinations.wait_for(|all| !all.is_empty());
        let Some(to) = some.await.ok().and_then(|all| all.first().cloned()) else { return };
        let carry = async {
            let (tunnel, incoming) = self.dial(&to).await?;
            self.exchange(client, tunnel, incoming).await
        };
        let replaced = destinations.wait_for(|all| !all.is_empty() && !all.contains(&to));
        tokio::select! {
            result = carry => if let Err(error) = result {
                self.complain(format!("port {} of pod {}: {error}", to.port, to.pod));
            },
            () = async { drop(replaced.await) } => {}
        }
    }

    async fn dial(&self, to: &Destination) -> Result<(Tunnel, mpsc::Receiver<Incoming>)> {
        let session = self.session(to).await?;
        if let Ok(Some(dialed)) = timeout(SILENCE, session.clone().dial(to.port)).await {
            return Ok(dialed);
        }
        self.start_over(|it| Arc::ptr_eq(it, &session));
        let session = self.session(to).await?;
        timeout(SILENCE, session.dial(to.port)).await.ok().flatten().context("no answer")
    }

    /// One that is idle, or else a new one, or else the one with the fewest connections.
    async fn session(&self, to: &Destination) -> Result<Arc<Session>> {
        let _turn = self.openings.acquire().await?;
        {
            let mut all = self.sessions.lock();
            all.retain(|(uid, session)| *uid == to.uid && session.is_usable());
            // Each connection holds a reference to its session.
            if let Some((_, session)) = all.iter().min_by_key(|(_, it)| Arc::strong_count(it))
                && (Arc::strong_count(session) == 1 || all.len() >= SESSIONS)
            {
                return Ok(session.clone());
            }
        }
        let session = timeout(SILENCE, Session::open(&self.api, &to.namespace, &to.pod)).await;
        let session = Arc::new(session.context("no answer")??);
        self.sessions.lock().push((to.uid.clone(), session.clone()));
        Ok(session)
    }

    /// What has broken one session has likely broken the others, so later clients get new ones.
    fn start_over(&self, is_broken: impl Fn(&Arc<Session>) -> bool) {
        let mut all = self.sessions.lock();
        if all.iter().any(|(_, session)| is_broken(session)) {
            all.clear();
        }
    }

    /// Copies both ways until the pod's side is done. The client may close its own half earlier.
    async fn exchange(
        &self,
        mut client: TcpStream,
        tunnel: Tunnel,
        mut incoming: mpsc::Receiver<Incoming>,
    ) -> Result<()> {
        let (mut from_client, mut to_client) = client.split();
        let upload = async {
            let mut buffer = BytesMut::with_capacity(CHUNK);
            while from_client.read_buf(&mut buffer).await? > 0 {
                tunnel.send(buffer.split().freeze()).await?;
                buffer.reserve(CHUNK);
            }
            tunnel.finish().await?;
            std::future::pending::<io::Result<Option<String>>>().await
        };
        let download = async {
            while let Some(event) = incoming.recv().await {
                match event {
                    Incoming::Data(bytes) => to_client.write_all(&bytes).await?,
                    Incoming::Finished => drop(to_client.shutdown().await),
                    Incoming::Error(message) => return Ok(Some(message)),
                    Incoming::Accepted => {}
                }
            }
            Ok(None)
        };
        // A client that hangs up is not worth a word.
        let Ok(Some(message)) = tokio::select!(end = download => end, end = upload => end) else {
            return Ok(());
        };
        // What was sent for this connection now blocks one of the node's readers for good. And the
        // pod's network may have been made anew, which this session would never see.
        self.start_over(|session| tunnel.is_in(session));
        let says = |words| message.to_lowercase().contains(words);
        if says("connection reset") || says("broken pipe") {
            // The pod hung up, which the client now sees for itself.
            return Ok(());
        }
        ensure!(!says("connection refused"), "nothing listens there");
        bail!(message)
    }

    fn complain(&self, problem: String) {
        let mut last = self.last_error.lock();
        if *last != problem {
            self.log.warn(format!("Port-forward: {problem}"));
            *last = problem;
        }
    }
}
