//! Copying one container's log, over any number of requests. No line is repeated, and where the cluster
//! has lost some, the log says so.

use std::mem::{replace, take};

use bytes::Bytes;
use http::Request;
use http_body_util::BodyExt;
use jiff::Timestamp;
use kube::client::Body;

use crate::{
    k8s::api::{self, Api, escape},
    logs::{Log, Stream},
};

/// No timestamp is longer. A line that has none is a message from the kubelet.
const MAX_STAMP: usize = 40;

/// Which part of a container's log to ask for.
#[derive(Clone, Copy, PartialEq)]
pub enum LogPart {
    /// What it has written since its last start, and all that it writes until it ends.
    Live,
    /// What it has written since its last start.
    SoFar,
    /// What it wrote before its last restart.
    Previous,
}

pub struct ContainerLog {
    api: Api,
    path: String,
    pod: String,
    log: Log,
    /// The stream is kept over a broken request, which may have stopped within a line.
    stream: Option<Stream>,
    cursor: Cursor,
}

impl ContainerLog {
    pub fn new(api: &Api, namespace: &str, pod: &str, container: &str, log: &Log) -> Self {
        let [namespace, pod, container] = [namespace, pod, container].map(escape);
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/log?container={container}");
        Self {
            api: api.clone(),
            path,
            pod,
            log: log.clone(),
            stream: None,
            cursor: Cursor::default(),
        }
    }

    pub fn skip_until(&mut self, time: Timestamp) {
        self.cursor.latest = time;
    }

    /// What has not been copied yet goes to this log.
    pub fn redirect(&mut self, log: &Log) {
        (self.log, self.stream) = (log.clone(), None);
    }

    /// Copies what has not been copied yet.
    pub async fn copy(&mut self, part: LogPart) -> api::Result<()> {
        if self.cursor.is_unfinished && part != LogPart::Previous {
            // It may have restarted meanwhile. If it never has, the cluster refuses this.
            self.request(LogPart::Previous).await.or_else(|it| it.code.map(drop).ok_or(it))?;
        }
        self.request(part).await
    }

    /// For a pod that is gone, and its log with it.
    pub fn give_up(&mut self) {
        if self.cursor.is_unfinished {
            self.mark_gap();
        }
    }

    fn mark_gap(&mut self) {
        self.stream = None;
        self.log.warn(format!(
            "Lines of pod {} may be missing here: the connection broke, and the cluster has since \
             dropped that part of its log",
            self.pod
        ));
    }

    async fn request(&mut self, part: LogPart) -> api::Result<()> {
        let which = match part {
            LogPart::Live => "&follow=true",
            LogPart::SoFar => "",
            LogPart::Previous => "&previous=true",
        };
        let path =
            format!("{}{which}&timestamps=true&sinceTime={}", self.path, self.cursor.rewind());
        let mut body = self.api.send(Request::get(path).body(Body::empty())?).await?.into_body();
        let mut fresh = Vec::new();
        while let Some(frame) = body.frame().await {
            self.cursor.read(frame?.data_ref().unwrap_or(&Bytes::new()), &mut fresh);
            if take(&mut self.cursor.has_skipped) {
                self.mark_gap();
            }
            if !fresh.is_empty() {
                self.stream.get_or_insert_with(|| self.log.stream()).write(&fresh);
                fresh.clear();
            }
        }
        if self.cursor.has_lines {
            (self.stream, self.cursor.is_unfinished) = (None, false);
        }
        Ok(())
    }
}

/// A position in a log whose lines start with timestamps. A request can only start at a whole
/// second, so the position is a second and a number of bytes.
#[derive(Default)]
struct Cursor {
    /// The latest timestamp so far. Those of stdout and stderr can be slightly out of order.
    latest: Timestamp,
    /// Bytes of text that were copied from lines in the second of `latest`.
    copied: usize,
    /// How many of those the current response has yet to repeat.
    repeated: usize,
    /// Whether the current response has had a line.
    has_lines: bool,
    /// The last response that had a line was not read to its end.
    is_unfinished: bool,
    /// The response after such a one did not go back to where that broke off.
    has_skipped: bool,
    line: Line,
}

enum Line {
    /// The line has just begun. This holds as much of its timestamp as has arrived.
    Stamp(Vec<u8>),
    /// `counted` is true if the line lies in the second of `latest`.
    Text {
        counted: bool,
    },
    Unstamped,
}

impl Default for Line {
    fn default() -> Self {
        Self::Stamp(Vec::new())
    }
}

impl Cursor {
    /// Prepares for a new response, and says where that must start.
    fn rewind(&mut self) -> Timestamp {
        self.repeated = self.copied;
        (self.line, self.has_lines) = (Line::default(), false);
        Timestamp::from_second(self.latest.as_second()).unwrap_or_default()
    }

    /// Appends the text that is new to `fresh`.
    fn read(&mut self, mut bytes: &[u8], fresh: &mut Vec<u8>) {
        while !bytes.is_empty() {
            let until = if let Line::Stamp(_) = self.line { b' ' } else { b'\n' };
            let end = memchr::memchr2(until, b'\n', bytes);
            let part;
            (part, bytes) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
            match &mut self.line {
                Line::Stamp(stamp) => {
                    stamp.extend(part);
                    if end.is_some() || stamp.len() > MAX_STAMP {
                        let time = str::from_utf8(stamp.trim_ascii_end())
                            .ok()
                            .and_then(|it| it.parse().ok());
                        self.line = time.map_or(Line::Unstamped, |time| self.line_at(time));
                    }
                }
                Line::Text { counted } => {
                    let repeated = self.repeated.min(part.len());
                    self.repeated -= repeated;
                    fresh.extend(&part[repeated..]);
                    self.copied += if *counted { part.len() - repeated } else { 0 };
                }
                Line::Unstamped => {}
            }
            if part.ends_with(b"\n") {
                self.line = Line::default();
            }
        }
    }

    fn line_at(&mut self, time: Timestamp) -> Line {
        if !replace(&mut self.has_lines, true) {
            self.has_skipped = replace(&mut self.is_unfinished, true) && time > self.latest;
        }
        if time > self.latest {
            // This line is new, so nothing after it is a repeat. Any bytes still awaited were in a
            // rotated file, or came before a restart.
            self.repeated = 0;
            if time.as_second() > self.latest.as_second() {
                self.copied = 0;
            }
            self.latest = time;
        }
        Line::Text { counted: time.as_second() == self.latest.as_second() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..<_>::default() })]

        #[test]
        fn breaks_anywhere_lose_and_repeat_nothing(
            lines in prop::collection::vec((prop::sample::select(vec![0, 1, 400, 1500]), "[ab ]{0,5}"), 0..20),
            breaks in prop::collection::vec(0..300usize, 0..8),
            chunk in 1..50usize,
        ) {
            let mut now = 1_000_000;
            let stamped: Vec<_> = (lines.iter())
                .map(|(pause, text)| {
                    now += pause;
                    (Timestamp::from_millisecond(now).unwrap(), format!("{text}\n"))
                })
                .collect();
            let (mut cursor, mut copy) = (Cursor::default(), Vec::new());
            for length in breaks.into_iter().chain([usize::MAX]) {
                let since = cursor.rewind();
                let served = stamped.iter().filter(|(time, _)| *time >= since);
                let response: String = served.map(|(time, text)| format!("{time:.9} {text}")).collect();
                for bytes in response.as_bytes()[..length.min(response.len())].chunks(chunk) {
                    cursor.read(bytes, &mut copy);
                    prop_assert!(!cursor.has_skipped);
                }
            }
            let whole: String = stamped.into_iter().map(|(_, text)| text).collect();
            prop_assert_eq!(String::from_utf8(copy).unwrap(), whole);
        }
    }

    #[test]
    fn the_kubelets_own_remarks_are_not_the_containers() {
        let mut copy = Vec::new();
        let response = b"2030-01-01T00:00:00.5Z hi\nunable to retrieve container logs for x";
        Cursor::default().read(response, &mut copy);
        assert_eq!(copy, b"hi\n");
    }
}
