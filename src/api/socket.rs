//! Opening a socket, and telling an instance that is busy from one that does not run at all.
//!
//! A thread that does nothing else greets each connection. So an instance that fails to greet is
//! suspended, whatever its engine and its other clients are doing.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::{self, SocketAddr, UnixListener},
    },
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Error, Result, anyhow};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
    sync::mpsc,
    time::{sleep, timeout},
};

use super::InstanceRecord;

/// The greeting is a space, which a client's JSON parser skips.
const HELLO: &[u8] = b" ";
const PAUSE: Duration = Duration::from_millis(500);
/// How many pauses a greeting may take. They are counted because the client may be suspended too.
const PATIENCE: usize = 5;

/// An address holds about 100 bytes, so a longer path goes through a link that the caller keeps.
fn address(socket: &Path) -> io::Result<(PathBuf, Option<NamedTempFile<()>>)> {
    match (SocketAddr::from_pathname(socket), socket.parent().zip(socket.file_name())) {
        (Err(_), Some((dir, name))) => {
            let link = tempfile::Builder::new().make_in("/tmp", |link| symlink(dir, link))?;
            Ok((link.path().join(name), Some(link)))
        }
        _ => Ok((socket.into(), None)),
    }
}

pub fn listen(socket: &Path) -> Result<UnixListener> {
    let listen = || {
        let _ = fs::remove_file(socket);
        let (address, _link) = address(socket)?;
        let listener = UnixListener::bind(address)?;
        fs::set_permissions(socket, Permissions::from_mode(0o600)).map(|()| listener)
    };
    listen().with_context(|| format!("cannot listen on {}", socket.display()))
}

/// Greets each client and hands it on, until the process ends.
pub fn greet(
    listener: UnixListener,
    clients: mpsc::UnboundedSender<net::UnixStream>,
) -> io::Result<()> {
    let greet = move || {
        for client in listener.incoming() {
            match client {
                Ok(mut client) => {
                    let _ = (client.write_all(HELLO), client.set_nonblocking(true));
                    let _ = clients.send(client);
                }
                // Out of descriptors: the client stays queued, so wait for one to be freed.
                Err(_) => std::thread::sleep(PAUSE / 5),
            }
        }
    };
    std::thread::Builder::new().spawn(greet).map(drop)
}

pub async fn connect(instance: &InstanceRecord) -> Result<UnixStream> {
    let (address, _link) = address(&instance.socket).context("cannot write in /tmp")?;
    UnixStream::connect(address).await.map_err(|error| match error.kind() {
        // Its queue of clients is full.
        io::ErrorKind::WouldBlock => no_answer(None),
        _ => Error::new(error).context("kilter has stopped"),
    })
}

/// Fails if the instance is suspended. If it has ended, the conversation with it says so.
pub async fn answers(instance: &InstanceRecord) -> Result<()> {
    let mut stream = match connect(instance).await {
        Err(error) if error.is::<io::Error>() => return Ok(()),
        connected => connected?,
    };
    let pid = stream.peer_cred().ok().and_then(|peer| peer.pid());
    let _ = stream.shutdown().await;
    let mut hello = pin!(stream.read_u8());
    for _ in 0..PATIENCE {
        if timeout(PAUSE, &mut hello).await.is_ok() {
            return Ok(());
        }
    }
    Err(no_answer(pid))
}

/// Returns once the instance has stopped answering. It pauses before the first check, so a quick
/// command pays nothing for it.
pub async fn silence(instance: &InstanceRecord) -> Error {
    loop {
        sleep(PAUSE).await;
        if let Err(error) = answers(instance).await {
            return error;
        }
    }
}

fn no_answer(pid: Option<i32>) -> Error {
    let signal = pid.map(|pid| format!(" or `kill -CONT {pid}`")).unwrap_or_default();
    anyhow!("kilter does not answer. If it is suspended, resume it with `fg`{signal}.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_instance_that_is_too_busy_to_take_its_clients_still_answers() {
        let dir = tempfile::tempdir().unwrap();
        let (socket, (clients, _untaken)) = (dir.path().join("sock"), mpsc::unbounded_channel());
        let listener = listen(&socket).unwrap();
        let instance = InstanceRecord {
            tiltfile: "".into(),
            started_in: "".into(),
            port: 1,
            isolation: None,
            socket,
        };
        assert!(answers(&instance).await.is_err());
        greet(listener, clients).unwrap();
        answers(&instance).await.unwrap();
    }
}
