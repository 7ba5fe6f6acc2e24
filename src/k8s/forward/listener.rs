//! The local end of a port-forward.

use std::{
    fmt, io,
    net::{IpAddr, Ipv4Addr},
};

use futures::{FutureExt, future::select_all};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use crate::{
    model::Name,
    process::ports::{Holders, LOCALHOST, Overlap},
};

/// The port of each [`Listener`], and its resource.
static OPEN: Mutex<Vec<(u16, Name)>> = Mutex::new(Vec::new());

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    /// 0 picks a free port.
    pub port: u16,
}

impl Address {
    /// Whether its clients are told to use `localhost`.
    pub fn is_localhost(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }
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
    resource: Name,
    pub port: u16,
}

pub enum Refusal {
    InUse(IpAddr),
    Other(io::Error),
}

impl Listener {
    /// It takes both addresses of `localhost`, or some clients could reach another program.
    pub async fn bind(address: &Address, resource: &Name) -> Result<Self, Refusal> {
        let host = match &*address.host {
            "localhost" => LOCALHOST[0].to_string(),
            host => host.to_owned(),
        };
        let refusal =
            |error| Refusal::at(host.parse().unwrap_or(Ipv4Addr::UNSPECIFIED.into()), error);
        let first = TcpListener::bind((&*host, address.port)).await.map_err(refusal)?;
        let bound = first.local_addr().map_err(refusal)?;
        let (mut sockets, port) = (vec![first], bound.port());
        for ip in
            Overlap::HERE.left_open(&[bound.ip()]).into_iter().filter(|_| address.is_localhost())
        {
            match TcpListener::bind((ip, port)).await.map_err(|error| Refusal::at(ip, error)) {
                Ok(socket) => sockets.push(socket),
                Err(Refusal::Other(_no_ipv6)) => {}
                Err(in_use) => return Err(in_use),
            }
        }
        OPEN.lock().push((port, resource.clone()));
        Ok(Self { sockets, resource: resource.clone(), port })
    }

    pub async fn accept(&self) -> io::Result<TcpStream> {
        let (accepted, ..) = select_all(self.sockets.iter().map(|it| it.accept().boxed())).await;
        let (client, _) = accepted?;
        client.set_nodelay(true)?;
        Ok(client)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut open = OPEN.lock();
        if let Some(own) = open.iter().position(|it| it.0 == self.port && it.1 == self.resource) {
            open.swap_remove(own);
        }
    }
}

impl Refusal {
    fn at(ip: IpAddr, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::AddrInUse => Self::InUse(ip),
            _ => Self::Other(error),
        }
    }

    pub async fn explain(self, address: &Address) -> String {
        let ip = match self {
            Self::InUse(ip) => ip,
            Self::Other(error) => return format!("cannot listen on {address}: {error}"),
        };
        let holders = Holders::of(address.port).await;
        let is_ours = holders.in_the_way(ip).is_some_and(|it| it.pid == std::process::id());
        match OPEN.lock().iter().find(|(port, _)| is_ours && *port == address.port) {
            Some((port, resource)) => format!("port {port} is in use by a forward of {resource}"),
            None => holders.explain(ip),
        }
    }
}
