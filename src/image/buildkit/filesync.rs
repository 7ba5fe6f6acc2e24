//! BuildKit's file sync. kilter lists a folder, and BuildKit asks for the files that it lacks.

use std::{
    io::{self, Write},
    sync::{Arc, mpsc::Receiver},
};

use anyhow::{Context, Result};
use bollard::fsutil::types::{Packet, Stat, packet::PacketType};
use tokio::sync::mpsc::{self, Sender};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Status, Streaming, metadata::MetadataMap};

use super::session::Session;
use crate::image::{
    context::{ListedPath, PathKind},
    progress,
};

/// Go's `os.FileMode`.
const FOLDER: u32 = 1 << 31;
const SYMLINK: u32 = 1 << 27;
const SPECIAL_BITS: [(u32, u32); 3] = [(0o4000, 1 << 23), (0o2000, 1 << 22), (0o1000, 1 << 20)];
/// How many packets may wait for the connection.
const BACKLOG: usize = 64;

type Outgoing = Result<Packet, Status>;

pub fn serve(session: Arc<Session>, call: Request<Streaming<Packet>>) -> ReceiverStream<Outgoing> {
    let (metadata, _, mut incoming) = call.into_parts();
    // BuildKit asks for files while the listing is still being sent, and stalls if nobody reads.
    let (hear, heard) = std::sync::mpsc::channel();
    tokio::spawn(async move {
        while let Ok(Some(packet)) = incoming.message().await
            && hear.send(packet).is_ok()
        {}
    });
    let (out, outgoing) = mpsc::channel(BACKLOG);
    tokio::task::spawn_blocking(move || {
        let peer = Peer { out, heard };
        let sent = match values(&metadata, "dir-name").first().map(String::as_str) {
            Some("dockerfile") => send_dockerfile(&session.dockerfile, &peer),
            _ => send_context(&session, &values(&metadata, "followpaths"), &peer),
        };
        if let Err(error) = sent {
            let _ = peer.out.blocking_send(Err(Status::unknown(format!("{error:#}"))));
        }
    });
    ReceiverStream::new(outgoing)
}

fn values(metadata: &MetadataMap, key: &str) -> Vec<String> {
    let escaped = metadata.contains_key(format!("{key}-encoded"));
    let decode = |value: &[u8]| match escaped {
        true => url::form_urlencoded::parse(value).map(|(text, _)| text).collect(),
        false => String::from_utf8_lossy(value).into_owned(),
    };
    metadata.get_all(key).iter().map(|value| decode(value.as_encoded_bytes())).collect()
}

fn send_dockerfile(text: &str, peer: &Peer) -> Result<()> {
    let text = crate::formats::text::to_bytes(text);
    // The context is already filtered, so BuildKit must not apply a `.dockerignore` of its own.
    let files = [("Dockerfile", &*text), ("Dockerfile.dockerignore", b"#\n")];
    let mod_time = jiff::Timestamp::now().as_nanosecond() as i64;
    let stat = |(name, text): &(&str, &[u8])| {
        let (path, size) = (name.to_string(), text.len() as i64);
        Stat { path, size, mod_time, mode: 0o644, ..Stat::default() }
    };
    peer.exchange(&files, stat, |(_, text), out| Ok(out.write_all(text)?))
}

fn send_context(session: &Session, paths: &[String], peer: &Peer) -> Result<()> {
    let listing = session.context.list(paths)?;
    let size_of = |entry: &ListedPath| match entry.kind {
        PathKind::File { size, .. } => Some(size),
        _ => None,
    };
    let (mut files, mut bytes) = (0, 0);
    peer.exchange(&listing, stat, |entry, out| {
        (files, bytes) = (files + 1, bytes + size_of(entry).unwrap_or_default());
        session.context.copy(entry, out)
    })?;
    if paths != [".dockerignore"] {
        let (all, size) = (listing.iter().filter_map(size_of).count(), progress::size(bytes));
        session.scope.log.info(format!("Sent {files} of {all} files ({size})"));
    }
    Ok(())
}

fn stat(entry: &ListedPath) -> Stat {
    let (kind, size, linkname) = match &entry.kind {
        PathKind::Folder => (FOLDER, 0, String::new()),
        PathKind::Link(target) => (SYMLINK, target.len() as i64, target.clone()),
        PathKind::File { size, .. } => (0, *size as i64, String::new()),
    };
    let special = SPECIAL_BITS.iter().filter(|(unix, _)| entry.mode & unix != 0);
    let mode = special.fold(kind | entry.mode & 0o777, |mode, (_, go)| mode | go);
    Stat {
        path: entry.path.clone(),
        mode,
        size,
        linkname,
        mod_time: entry.mtime,
        ..Stat::default()
    }
}

struct Peer {
    out: Sender<Outgoing>,
    heard: Receiver<Packet>,
}

impl Peer {
    /// An empty packet ends the listing, and each file.
    fn exchange<T>(
        &self,
        items: &[T],
        stat: impl Fn(&T) -> Stat,
        mut copy: impl FnMut(&T, &mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        for stat in items.iter().map(stat).map(Some).chain([None]) {
            self.send(PacketType::PacketStat, Packet { stat, ..Packet::default() })?;
        }
        loop {
            let packet = self.heard.recv()?;
            match packet.r#type() {
                PacketType::PacketReq => {
                    let item = items.get(packet.id as usize).context("no such file was listed")?;
                    copy(item, &mut Content { peer: self, id: packet.id })?;
                    self.send(
                        PacketType::PacketData,
                        Packet { id: packet.id, ..Packet::default() },
                    )?;
                }
                PacketType::PacketFin => return Ok(self.send(PacketType::PacketFin, packet)?),
                _ => anyhow::bail!("{}", String::from_utf8_lossy(&packet.data)),
            }
        }
    }

    fn send(&self, kind: PacketType, packet: Packet) -> io::Result<()> {
        let sent = self.out.blocking_send(Ok(Packet { r#type: kind.into(), ..packet }));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

struct Content<'a> {
    peer: &'a Peer,
    id: u32,
}

impl Write for Content<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let packet = Packet { id: self.id, data: bytes.into(), ..Packet::default() };
        self.peer.send(PacketType::PacketData, packet).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
