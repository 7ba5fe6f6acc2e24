//! Copying a container's output into the log, each line once, however often the stream is opened.

use std::{collections::HashMap, sync::Arc};

use bollard::{Docker, container::LogOutput, errors::Error, query_parameters::LogsOptions};
use bytes::BytesMut;
use futures::TryStreamExt;
use jiff::Timestamp;
use memchr::memchr;
use parking_lot::Mutex;

use super::events::RETRY;
use crate::logs::{Log, Stream};

/// Docker stores a longer line in parts of this size.
const PART: usize = 16 << 10;
/// A damaged log must not keep a container's end from being reported.
const LAST_TRIES: u32 = 5;

/// Each container's cursor, by its id. Cursors outlive a `follow`, as a disabled service may keep its container.
pub type Cursors = Mutex<HashMap<String, Cursor>>;

/// How far stdout and stderr have been read. Docker orders times only within each of them.
pub type Cursor = Arc<Mutex<[StreamProgress; 2]>>;

pub struct StreamProgress {
    delivered: Position,
    /// Holds any unended line from one reading to the next: Docker sends a long line in parts.
    stream: Option<Stream>,
    /// The message, with no line end, that a terminal last stopped on. A restart adds to it.
    unended: Vec<u8>,
}

/// The time of the last message, and how many messages had that time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position(Timestamp, u32);

impl Position {
    fn next(self, time: Timestamp) -> Self {
        Self(time, if time == self.0 { self.1 + 1 } else { 1 })
    }
}

pub fn cursor_at(start: Timestamp) -> Cursor {
    Arc::new(Mutex::new([(); 2].map(|()| StreamProgress {
        delivered: Position(start, 0),
        stream: None,
        unended: Vec::new(),
    })))
}

pub struct Tail {
    pub docker: Docker,
    pub container: String,
    pub cursor: Cursor,
    pub log: Log,
}

impl Tail {
    /// Until the container has stopped, or with `follow` off, until the end of what it has written.
    pub async fn run(self, mut follow: bool) {
        let mut tries_left = LAST_TRIES;
        let trouble = loop {
            match self.read(follow).await {
                // Docker can end a followed stream just short of a container's last lines.
                Ok(()) if follow => follow = false,
                Ok(()) | Err(Error::DockerResponseServerError { status_code: 404 | 409, .. }) => {
                    break None;
                }
                Err(Error::DockerResponseServerError { status_code: 400 | 501, message }) => {
                    break Some(message);
                }
                Err(error) if tries_left == 0 => break Some(error.to_string()),
                Err(_) => {
                    tries_left -= u32::from(!follow);
                    tokio::time::sleep(RETRY).await;
                }
            }
        };
        self.cursor.lock().iter_mut().for_each(|place| place.stream = None);
        if let Some(trouble) = trouble {
            self.log.warn(format!("Its log cannot be read: {trouble}"));
        }
    }

    async fn read(&self, follow: bool) -> Result<(), Error> {
        let done = self.cursor.lock().each_ref().map(|place| place.delivered);
        // Whole seconds are all that can be asked for. One more covers the two streams' disorder.
        let since = done[0].max(done[1]).0.as_second() as i32 - 1;
        let options = LogsOptions {
            follow,
            since,
            stdout: true,
            stderr: true,
            timestamps: true,
            ..Default::default()
        };
        let mut messages = self.docker.logs(&self.container, Some(options));
        let mut replays = [Replay::default(); 2];
        let mut deliver = |index: usize, message: &[u8]| {
            let Some((time, text)) = split_time(message) else { return };
            let place = &mut self.cursor.lock()[index];
            if replays[index].advance(time, &mut place.delivered) {
                place.stream.get_or_insert_with(|| self.log.stream()).write(text);
            }
        };
        let mut raw = BytesMut::new();
        let unended = self.cursor.lock()[0].unended.clone();
        while let Some(output) = messages.try_next().await? {
            match output {
                LogOutput::Console { message } => raw.extend_from_slice(&message),
                LogOutput::StdErr { message } => deliver(1, &message),
                other => deliver(0, other.as_ref()),
            }
            while let Some(length) = message_length(&raw, &unended) {
                deliver(0, &raw.split_to(length));
            }
        }
        if !raw.is_empty() {
            deliver(0, &raw);
            self.cursor.lock()[0].unended = raw.to_vec();
        }
        Ok(())
    }
}

pub fn split_time(message: &[u8]) -> Option<(Timestamp, &[u8])> {
    let space = memchr(b' ', message)?;
    Some((str::from_utf8(&message[..space]).ok()?.parse().ok()?, &message[space + 1..]))
}

/// A terminal's messages come with nothing between them. This finds the end of the first.
fn message_length(raw: &[u8], unended: &[u8]) -> Option<usize> {
    if !unended.is_empty() && raw.starts_with(unended) {
        return Some(unended.len());
    }
    let longest = memchr(b' ', raw)? + 1 + PART;
    let line = memchr(b'\n', &raw[..longest.min(raw.len())]).map(|end| end + 1);
    line.or((raw.len() >= longest).then_some(longest))
}

/// One stream's place in a container's output.
#[derive(Clone, Copy, Default)]
struct Replay(Position);

impl Replay {
    /// True if no stream has delivered the next message. The stream that delivered the last one
    /// goes on whatever the times are, so a clock that is set back hides nothing.
    fn advance(&mut self, time: Timestamp, delivered: &mut Position) -> bool {
        let is_level = self.0 == *delivered;
        self.0 = self.0.next(time);
        let is_new = is_level || self.0 > *delivered;
        if is_new {
            *delivered = self.0;
        }
        is_new
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_terminals_messages_end_at_a_line_end_a_full_part_or_an_earlier_stop() {
        assert_eq!(message_length(b"T1 one\r\nT2 tw", b""), Some(8));
        assert_eq!(message_length(b"T2 tw", b""), None);
        assert_eq!(message_length(b"T2 twT3 three\r\n", b"T2 tw"), Some(5));
        let long = format!("T1 {}T1 x\r\n", "x".repeat(PART));
        assert_eq!(message_length(long.as_bytes(), b""), Some(3 + PART));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_message_is_delivered_once_wherever_streams_break(
            mut times in prop::collection::vec(1..6i64, 0..30),
            breaks in prop::collection::vec(0..30usize, 0..5),
        ) {
            times.sort();
            let (mut done, mut delivered) = (Position::default(), Vec::new());
            for end in breaks.into_iter().chain([times.len()]) {
                let mut replay = Replay::default();
                for (index, time) in times.iter().enumerate().take(end) {
                    if replay.advance(Timestamp::from_second(*time).unwrap(), &mut done) {
                        delivered.push(index);
                    }
                }
            }
            prop_assert_eq!(delivered, Vec::from_iter(0..times.len()));
        }
    }
}
