//! Local TCP ports: where `localhost` leads, and which program listens there.

use std::{
    fmt, io,
    iter::successors,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

use listeners::{Protocol, SocketState};
use rustix::process::{Pid, getpid};
use tokio::{net::TcpSocket, task::spawn_blocking};

use super::os;

/// Clients differ in which of the two they try first.
pub const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Reused numbers could make a process seem to be its own ancestor.
const MAX_ANCESTORS: usize = 64;

/// What a system does when one socket wants a port on all addresses, and another on just one.
#[derive(Clone, Copy)]
pub enum Overlap {
    Refused,
    /// Both listen, and the one address's clients go to its own socket. So kilter can forward port
    /// 5000 on a Mac, where AirPlay holds `*:5000`.
    NarrowerWins,
}

impl Overlap {
    pub const HERE: Self =
        if cfg!(target_os = "macos") { Self::NarrowerWins } else { Self::Refused };

    /// The addresses of `localhost` on which another program can answer, though these are bound.
    pub fn left_open(self, bound: &[IpAddr]) -> Vec<IpAddr> {
        let covers = |ip: &IpAddr, side: &IpAddr| match self {
            Self::Refused if ip.is_unspecified() => ip.is_ipv6() || side.is_ipv4(),
            _ => ip == side,
        };
        LOCALHOST.into_iter().filter(|side| !bound.iter().any(|ip| covers(ip, side))).collect()
    }
}

/// It binds without listening, so it takes no client from anyone.
pub fn is_held(address: SocketAddr) -> bool {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)
    };
    bind().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
}

/// Who listens on one port. Other users' programs are hidden from all but root.
pub struct Holders {
    port: u16,
    by_address: Vec<(IpAddr, Program)>,
}

pub struct Program {
    pub name: String,
    pub pid: u32,
}

impl Holders {
    /// It reads every process's open files, so it is for a port that is known to be held.
    pub async fn of(port: u16) -> Self {
        let all = spawn_blocking(|| listeners::get_all().unwrap_or_default()).await;
        let mut by_address: Vec<_> = (all.into_iter().flatten())
            .filter(|it| it.protocol == Protocol::TCP && it.state == SocketState::Listen)
            .filter(|it| it.socket.port() == port)
            .map(|it| {
                let program = Program { name: it.process.name, pid: it.process.pid };
                (it.socket.ip().to_canonical(), program)
            })
            .collect();
        by_address.sort_by_key(|(ip, program)| (*ip, program.pid));
        Self { port, by_address }
    }

    /// The program that listens on this very address, or else on all.
    pub fn at(&self, address: IpAddr) -> Option<&Program> {
        let find = |fits: &dyn Fn(&IpAddr) -> bool| self.by_address.iter().find(|(ip, _)| fits(ip));
        find(&|ip| *ip == address).or_else(|| find(&IpAddr::is_unspecified)).map(|(_, it)| it)
    }

    /// The program that keeps this address from being bound.
    pub fn in_the_way(&self, address: IpAddr) -> Option<&Program> {
        let any = self.by_address.first().filter(|_| address.is_unspecified());
        self.at(address).or(any.map(|(_, program)| program))
    }

    pub fn explain(&self, address: IpAddr) -> String {
        let program = self.in_the_way(address).map_or("another program".into(), Program::to_string);
        format!("port {} is in use by {program}", self.port)
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (pid {})", self.name.escape_debug(), self.pid)?;
        let line = successors(Pid::from_raw(self.pid as i32), |pid| os::parent_of(*pid));
        match line.skip(1).take(MAX_ANCESTORS).any(|pid| pid == getpid()) {
            true => f.write_str(", which another resource runs"),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn localhost_is_guarded_on_both_its_addresses() {
        for (bound, on_linux, on_macos) in [
            ("127.0.0.1", "::1", "::1"),
            ("127.0.0.1 ::1", "", ""),
            ("0.0.0.0", "::1", "127.0.0.1 ::1"),
            ("::", "", "127.0.0.1 ::1"),
            ("0.0.0.0 ::", "", "127.0.0.1 ::1"),
        ] {
            let ips = bound.split(' ').map(|ip| ip.parse().unwrap()).collect_vec();
            let open = |rule: Overlap| rule.left_open(&ips).iter().join(" ");
            assert_eq!([open(Overlap::Refused), open(Overlap::NarrowerWins)], [on_linux, on_macos]);
        }
    }

    #[test]
    fn the_narrower_listener_is_the_one_that_answers() {
        let listens =
            |ip: &str, name: &str| (ip.parse().unwrap(), Program { name: name.into(), pid: 1 });
        let by_address = vec![listens("0.0.0.0", "AirPlay"), listens("::1", "node")];
        let holders = Holders { port: 5000, by_address };
        assert_eq!(LOCALHOST.map(|ip| &*holders.at(ip).unwrap().name), ["AirPlay", "node"]);
    }

    #[tokio::test]
    async fn the_program_on_a_port_is_found() {
        let listener = std::net::TcpListener::bind((LOCALHOST[0], 0)).unwrap();
        let address = listener.local_addr().unwrap();
        assert!(is_held(address));
        let holders = Holders::of(address.port()).await;
        assert!(holders.in_the_way(Ipv4Addr::UNSPECIFIED.into()).is_some());
        assert!(holders.explain(LOCALHOST[1]).ends_with("is in use by another program"));
    }
}
