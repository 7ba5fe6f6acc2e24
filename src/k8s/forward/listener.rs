//! The local end of a port-forward.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr},
};

use futures::{FutureExt, future::select_all};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    /// 0 picks a free port.
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

pub struct Listener {
    sockets: Vec<TcpListener>,
    pub port: u16,
}

impl Listener {
    /// `localhost` is both loopback addresses, since clients differ in which one they try.
    pub async fn bind(address: &Address) -> io::Result<Self> {
        let loopback = address.host == "localhost";
        if cfg!(target_os = "macos") && loopback {
            ensure_no_wildcard(address.port)?;
        }
        let first = match loopback {
            true => TcpListener::bind((Ipv4Addr::LOCALHOST, address.port)).await?,
            false => TcpListener::bind((&*address.host, address.port)).await?,
        };
        let port = first.local_addr()?.port();
        let mut sockets = vec![first];
        if loopback {
            match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
                Ok(second) => sockets.push(second),
                // Some clients would reach that other program.
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(error),
                Err(_no_ipv6) => {}
            }
        }
        Ok(Self { sockets, port })
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        let (accepted, ..) = select_all(self.sockets.iter().map(|it| it.accept().boxed())).await;
        let (client, _) = accepted?;
        client.set_nodelay(true)?;
        Ok(client)
    }
}

/// macOS lets a loopback address be bound beside a program that listens on all, and so take its clients.
fn ensure_no_wildcard(port: u16) -> io::Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::UNSPECIFIED, port).into())
}
