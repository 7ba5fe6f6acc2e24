//! A TCP relay on loopback that can fail in the ways that a network does.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;

pub struct Relay {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    down: AtomicBool,
    dropped: AtomicBool,
    links: Mutex<Vec<Arc<Link>>>,
    reply_delay: Arc<Mutex<Duration>>,
}

struct Link {
    ends: [TcpStream; 2],
    silent: AtomicBool,
    offered_http2: AtomicBool,
    /// In bytes, from the client.
    sent: AtomicUsize,
    reply_delay: Arc<Mutex<Duration>>,
}

impl Relay {
    pub fn to(server: SocketAddr) -> Self {
        Self::dialing(move || TcpStream::connect(server).unwrap())
    }

    /// Reach it with `DOCKER_HOST=tcp://127.0.0.1:<port>`.
    pub fn to_docker() -> Self {
        let socket = crate::project::rig_docker().replace("unix://", "");
        // Reads, writes and shutdowns are the same calls for either kind of socket.
        Self::dialing(move || OwnedFd::from(UnixStream::connect(&socket).unwrap()).into())
    }

    fn dialing(dial: impl Fn() -> TcpStream + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !state.dropped.load(SeqCst))
            {
                let mut links = state.links.lock();
                if !state.down.load(SeqCst) {
                    let ends = [client, dial()];
                    links
                        .push_mut(Arc::new(Link {
                            ends,
                            silent: false.into(),
                            offered_http2: false.into(),
                            sent: 0.into(),
                            reply_delay: state.reply_delay.clone(),
                        }))
                        .start();
                }
            }
        });
        relay
    }

    /// A server that has stopped: it closes every connection, and each new one, until `restore`.
    pub fn cut(&self) {
        self.state.down.store(true, SeqCst);
        self.state.links.lock().drain(..).for_each(|link| link.close());
    }

    /// A proxy that resets idle streams. It closes the connections that carry watches, and leaves
    /// those of forwards and execs.
    pub fn reset_watches(&self) {
        let mut links = self.state.links.lock();
        let watches = links.extract_if(.., |link| link.offered_http2.load(SeqCst));
        assert_ne!(watches.inspect(|link| link.close()).count(), 0);
    }

    /// A distant server: from now on, all that it says waits this long.
    pub fn delay_replies(&self, delay: Duration) {
        *self.state.reply_delay.lock() = delay;
    }

    /// How many bytes clients have sent.
    pub fn sent(&self) -> usize {
        self.state.links.lock().iter().map(|link| link.sent.load(SeqCst)).sum()
    }

    pub fn restore(&self) {
        self.state.down.store(false, SeqCst);
    }

    /// A laptop's sleep: the connections so far stay open and carry nothing. New ones work.
    pub fn silence(&self) {
        self.state.links.lock().iter().for_each(|link| link.silent.store(true, SeqCst));
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        self.state.dropped.store(true, SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Link {
    fn close(&self) {
        self.ends.iter().for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }

    fn start(self: &Arc<Self>) {
        for from in 0..2 {
            let link = self.clone();
            thread::spawn(move || link.copy(from));
        }
    }

    /// From the client if `end` is 0, and else from the server.
    fn copy(&self, end: usize) -> std::io::Result<()> {
        let (mut from, mut to) = (&self.ends[end], &self.ends[1 - end]);
        let _if_it_is_tcp = to.set_nodelay(true);
        let mut buffer = [0; 32 * 1024];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            if end == 0 {
                self.sent.fetch_add(length, SeqCst);
            } else {
                let delay = *self.reply_delay.lock();
                thread::sleep(delay);
            }
            // TLS lists a client's protocols in the clear.
            if memchr::memmem::find(&buffer[..length], b"\x02h2\x08http/1.1").is_some() {
                self.offered_http2.store(true, SeqCst);
            }
            match (length, self.silent.load(SeqCst)) {
                (0, true) => return Ok(()),
                (0, false) => return to.shutdown(Shutdown::Write),
                (_, true) => {}
                (_, false) => to.write_all(&buffer[..length])?,
            }
        }
    }
}
