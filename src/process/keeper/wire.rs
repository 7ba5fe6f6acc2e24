//! What kilter and a keeper tell each other. Both are the same executable, so it has no version.

use std::{
    ffi::{OsStr, OsString},
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixStream, process::ExitStatusExt},
    },
    path::PathBuf,
    process::ExitStatus,
};

use itertools::Itertools;
use rustix::{
    cmsg_space,
    io::{FdFlags, fcntl_setfd, retry_on_intr},
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::process::host::Vars;

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// It comes with the three standard streams, and is answered with the pid or an error.
    Start(CommandSpec),
    /// A stop has begun: the rest of the tree may outlast the command itself.
    Spare,
    /// Send the tree the command's stop signal.
    Signal,
    Kill,
}

pub type Started = Result<u32, String>;

#[derive(Serialize, Deserialize)]
pub struct CommandSpec {
    pub program: PathBuf,
    pub argv: Vec<String>,
    pub dir: PathBuf,
    #[serde(with = "bytes")]
    pub vars: Vars,
    pub tty: bool,
    pub leftovers: Leftovers,
    pub stop_signal: i32,
}

/// What becomes of the rest of the tree when the command ends by itself.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Leftovers {
    AllKilled,
    /// `foo &` is killed, but a daemon that left the command's group is not touched.
    GroupKilled,
    /// As `GroupKilled`, but only once kilter ends.
    GroupKilledAtExit,
}

/// What a keeper reports once its command has ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Ending {
    pub wait_status: i32,
    /// Processes that SIGKILL did not end: another user's, or stuck in the kernel.
    pub survivors: usize,
    /// The keeper has no descendants left, and can take another command.
    pub idle: bool,
}

impl Ending {
    pub const KILLED: Self = Self { wait_status: libc::SIGKILL, survivors: 0, idle: false };

    pub fn status(self) -> ExitStatus {
        ExitStatus::from_raw(self.wait_status)
    }
}

/// A message is its length, with any descriptors attached, and then JSON.
pub fn send(mut to: &UnixStream, message: &impl Serialize, fds: &[BorrowedFd]) -> io::Result<()> {
    let body = serde_json::to_vec(message)?;
    let frame = [&body.len().to_ne_bytes()[..], &body].concat();
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(3))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        attached.push(SendAncillaryMessage::ScmRights(fds));
    }
    let sent =
        retry_on_intr(|| sendmsg(to, &[IoSlice::new(&frame)], &mut attached, SendFlags::empty()))?;
    to.write_all(&frame[sent..])
}

pub fn receive<T: DeserializeOwned>(mut from: &UnixStream) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut length = 0usize.to_ne_bytes();
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(3))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let first = retry_on_intr(|| {
        recvmsg(from, &mut [IoSliceMut::new(&mut length)], &mut attached, RecvFlags::empty())
    })?;
    from.read_exact(&mut length[first.bytes..])?;
    let mut fds = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            fds.extend(rights);
        }
    }
    fds.iter().try_for_each(|fd| fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    let mut body = vec![0; usize::from_ne_bytes(length)];
    from.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&body)?, fds))
}

/// An environment need not be text, and is too long to spell as JSON numbers on every spawn.
mod bytes {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use serde::{Deserializer, Serializer, de, ser};

    use super::*;

    pub fn serialize<S: Serializer>(vars: &Vars, to: S) -> Result<S::Ok, S::Error> {
        let words = vars.iter().flat_map(|(key, value)| [key.as_bytes(), value.as_bytes()]);
        let words: Vec<_> = words.collect();
        if words.iter().any(|word| word.contains(&0)) {
            return Err(ser::Error::custom("its environment holds a NUL byte"));
        }
        to.serialize_str(&BASE64_STANDARD.encode(words.join(&0)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vars, D::Error> {
        let all = BASE64_STANDARD.decode(<&str>::deserialize(from)?).map_err(de::Error::custom)?;
        let words = all.split(|byte| *byte == 0).map(OsStr::from_bytes);
        Ok(words.map(OsString::from).tuples().collect())
    }
}
