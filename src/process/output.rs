//! Carries one stream of a child's output to its sink.

use std::{
    cell::RefCell,
    io, mem,
    os::fd::{AsRawFd, OwnedFd},
};

use rustix::io::{Errno, ioctl_fionbio, read, retry_on_intr};
use tokio::io::{Interest, unix::AsyncFd};
use tokio_util::sync::CancellationToken;

use crate::logs::{Log, Stream};

/// Reading stops once a capture has passed this size.
pub(super) const CAPTURE_LIMIT: usize = 1 << 30;
/// What a pipe holds by default.
const READ_SIZE: usize = 64 << 10;
/// What a pipe can be made to hold, and so the most that can be unread at an exit.
const PIPE_LIMIT: usize = 1 << 20;

/// Where one output stream goes.
pub enum Sink {
    Log,
    /// Into [`Exit`](super::Exit).
    Capture,
    /// To a callback, as it comes.
    With(Callback),
}

type Callback = Box<dyn FnMut(&[u8]) + Send>;

pub(super) struct OutputPump {
    source: AsyncFd<OwnedFd>,
    sink: OpenSink,
}

enum OpenSink {
    Log(Log, Box<Stream>),
    Capture(Vec<u8>),
    With(Callback),
}

impl OutputPump {
    pub fn new(source: OwnedFd, sink: Sink, log: &Log) -> io::Result<Self> {
        ioctl_fionbio(&source, true)?;
        let sink = match sink {
            Sink::Log => OpenSink::log(log),
            Sink::Capture => OpenSink::Capture(Vec::new()),
            Sink::With(callback) => OpenSink::With(callback),
        };
        Ok(Self { source: when_readable(source)?, sink })
    }

    /// Delivers all that was written before `ended`, and returns what was captured.
    pub async fn deliver(mut self, ended: &CancellationToken) -> Vec<u8> {
        let closed = ended.run_until_cancelled(self.pump()).await.is_some() || self.drain();
        let afterwards = match &self.sink {
            _ if closed => return self.sink.finish(),
            OpenSink::Log(log, _) => OpenSink::log(log),
            _ => OpenSink::With(Box::new(|_| {})),
        };
        let captured = mem::replace(&mut self.sink, afterwards).finish();
        // A daemon still holds the pipe, and would die of SIGPIPE if nobody read it.
        tokio::spawn(async move { self.pump().await });
        captured
    }

    /// Reads until the stream ends.
    async fn pump(&mut self) {
        let Self { source, sink } = self;
        while let Ok(1..) = source.async_io(Interest::READABLE, |fd| sink.read_from(fd)).await {}
    }

    /// Takes what is there now, and says whether the stream has ended.
    fn drain(&mut self) -> bool {
        let mut taken = 0;
        while taken <= PIPE_LIMIT {
            match self.sink.read_from(self.source.get_ref()) {
                Ok(0) => return true,
                Ok(size) => taken += size,
                Err(_) => break,
            }
        }
        false
    }
}

impl OpenSink {
    fn log(log: &Log) -> Self {
        Self::Log(log.clone(), log.stream().into())
    }

    /// Returns the size read, which is zero at the end of the stream. The only error is that it would block.
    fn read_from(&mut self, source: &OwnedFd) -> io::Result<usize> {
        thread_local!(static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; READ_SIZE]));
        BUFFER.with_borrow_mut(|buffer| {
            let bytes = match retry_on_intr(|| read(source, &mut buffer[..])) {
                Ok(size) => &buffer[..size],
                Err(Errno::AGAIN) => return Err(io::ErrorKind::WouldBlock.into()),
                // A terminal ends with an error.
                Err(_) => return Ok(0),
            };
            match self {
                _ if bytes.is_empty() => {}
                Self::Log(_, stream) => stream.write(bytes),
                Self::Capture(all) if all.len() > CAPTURE_LIMIT => return Ok(0),
                Self::Capture(all) => all.extend_from_slice(bytes),
                Self::With(callback) => callback(bytes),
            }
            Ok(bytes.len())
        })
    }

    fn finish(self) -> Vec<u8> {
        match self {
            Self::Capture(all) => all,
            _ => Vec::new(),
        }
    }
}

pub(super) fn when_readable<T: AsRawFd + Into<OwnedFd>>(source: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: `source` owns its descriptor.
    Ok(unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) }?)
}
