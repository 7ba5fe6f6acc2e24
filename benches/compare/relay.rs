//! A relay on loopback that makes the rig's API server seem far away.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use crate::{process::output, trial::Trial};

const ROUND_TRIP: Duration = Duration::from_millis(40);
/// Each way, for all connections together.
const BITS_PER_SECOND: f64 = 50e6;
/// How long the queue in front of the link may get.
const QUEUE: Duration = Duration::from_millis(20);

/// From now on the tool reaches the cluster through a relay, which lasts as long as the benchmark.
/// The benchmark's own `kubectl` does not, and the registry stays near.
pub fn move_cluster_away(trial: &mut Trial) -> Result<()> {
    let config = output("kubectl", &["config", "view", "--raw", "--minify"])?;
    let server = config.lines().find_map(|line| line.trim().strip_prefix("server: https://"));
    let server: SocketAddr = server.context("the kubeconfig names no server")?.parse()?;
    ensure!(server.ip().is_loopback(), "{server} is not on this machine");
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let far = config.replace(&server.to_string(), &listener.local_addr()?.to_string());
    trial.write("../kubeconfig", far)?;
    trial.env.push(("KUBECONFIG", trial.path("../kubeconfig").into()));

    let ways = [(); 2].map(|()| Arc::new(Way(Mutex::new(Instant::now()))));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let ways = ways.clone();
            thread::spawn(move || connect(client, server, ways));
        }
    });
    Ok(())
}

fn connect(client: TcpStream, server: SocketAddr, [up, down]: [Arc<Way>; 2]) -> io::Result<()> {
    // TCP's handshake.
    sleep(ROUND_TRIP);
    let server = TcpStream::connect(server)?;
    thread::scope(|scope| {
        scope.spawn(|| down.carry(&server, &client));
        up.carry(&client, &server);
    });
    Ok(())
}

/// One direction of the link, and when it will have sent all that it has been given.
struct Way(Mutex<Instant>);

impl Way {
    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let (packets, in_flight) = mpsc::sync_channel::<(Instant, Vec<u8>)>(256);
        thread::scope(|scope| {
            scope.spawn(move || {
                to.set_nodelay(true)?;
                for (arrival, bytes) in in_flight {
                    sleep(arrival - Instant::now());
                    to.write_all(&bytes)?;
                }
                to.shutdown(Shutdown::Write)
            });
            let mut buffer = [0; 16 << 10];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let sent = self.send(length);
                if packets.send((sent + ROUND_TRIP / 2, buffer[..length].to_vec())).is_err() {
                    break;
                }
                sleep((sent - Instant::now()).saturating_sub(QUEUE));
            }
            drop(packets);
        });
    }

    /// When the last of these bytes leaves.
    fn send(&self, bytes: usize) -> Instant {
        let mut free = self.0.lock();
        let takes = Duration::from_secs_f64(bytes as f64 * 8.0 / BITS_PER_SECOND);
        *free = Instant::now().max(*free) + takes;
        *free
    }
}
