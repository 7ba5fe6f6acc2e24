//! One exec stream, and the protocol that `agent.sh` speaks on it.

use std::{io, pin::Pin, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use bytes::BytesMut;
use futures::StreamExt;
use memchr::{memchr, memmem};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::Notify,
    time::{Instant, timeout},
};
use tokio_util::codec::{Decoder, FramedRead};

use super::{ReplySender, ShellCommand, ShellReply, ShellRequest, link::Link};
use crate::{logs::Stream, process::Pipes};

/// Of output, what is kept for an error message, and what is held back for want of a line end.
const HELD_BYTES: usize = 4096;

pub struct Session {
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: ShellOutput,
    mark: String,
    link: Link,
    opened: Instant,
    /// Some transports close the connection when any part of it is dropped.
    _rest: Box<dyn Send>,
}

impl Session {
    pub async fn start(Pipes { mut stdin, stdout, mut stderr, exit }: Pipes) -> Result<Self> {
        let mark = format!("kilter{:032x}", fastrand::u128(..));
        let frames = FramedRead::new(stdout, Separator(mark.clone()));
        let mut output = ShellOutput { frames, log: None };
        let agent = format!("k_mark={mark}\n{}", include_str!("agent.sh"));
        // If `sh` did not start, its output tells more than the failed write.
        let send = async { stdin.write_all(agent.as_bytes()).await.and(stdin.flush().await) };
        let mut said = Vec::new();
        if let Some(abilities) = while_sending(send, output.until_mark(Some(&mut said))).await {
            let (link, _rest) = (Link::new(&abilities), Box::new((stderr, exit)));
            return Ok(Self { input: stdin, output, mark, link, opened: Instant::now(), _rest });
        }
        stderr.read_to_end(&mut said).await.ok();
        match String::from_utf8_lossy(&said).trim() {
            "" => bail!("`sh` ended at once with exit code {}", exit.await?),
            said => Err(anyhow!("{said}")),
        }
    }

    /// How many commands succeeded, or `None` if the request was not acknowledged within `patience`.
    pub async fn exchange(
        &mut self,
        ShellRequest { commands, input: bytes }: &mut ShellRequest,
        replies: &ReplySender,
        patience: Duration,
    ) -> Result<Option<usize>> {
        let Self { input, output, mark, link, .. } = self;
        let grouped = commands.iter().map(|it| [b"{ ", &it.code.0[..], b"; }"].concat());
        let code = Vec::from_iter(grouped).join(&b" && k_next && "[..]);
        let (request, began) =
            ([mark.as_bytes(), b"\n", &link.line(&code)].concat(), Instant::now());
        let acknowledged = Notify::new();
        let send = async {
            input.write_all(&request).await?;
            if let Some(bytes) = bytes {
                if link.must_hear_before(bytes)? {
                    input.flush().await?;
                    acknowledged.notified().await;
                }
                link.send(bytes, input).await?;
            }
            input.flush().await
        };
        let receive = async {
            let Ok(Some(_)) = timeout(patience, output.until_mark(None)).await else {
                return Ok(None);
            };
            link.note_round_trip(began.elapsed());
            acknowledged.notify_one();
            for (succeeded, command) in commands.iter().enumerate() {
                let reply = output.until_ended(command).await?;
                let has_failed = reply.status != 0;
                replies.send(Ok(reply)).ok();
                if has_failed {
                    return Ok(Some(succeeded));
                }
            }
            Ok(Some(commands.len()))
        };
        while_sending(send, receive).await
    }

    /// Passes on the output of what steps have left running, and then says how long it lived.
    pub async fn until_closed(&mut self) -> Duration {
        while self.output.until_mark(None).await.is_some() {}
        self.opened.elapsed()
    }
}

/// A write can hang once the far end is gone, so only `receive` decides when it is over.
async fn while_sending<T>(send: impl Future, receive: impl Future<Output = T>) -> T {
    tokio::pin!(receive);
    tokio::select! {
        biased;
        _ = send => receive.await,
        received = &mut receive => received,
    }
}

struct ShellOutput {
    frames: FramedRead<Pin<Box<dyn AsyncRead + Send>>, Separator>,
    log: Option<Stream>,
}

impl ShellOutput {
    async fn until_ended(&mut self, command: &ShellCommand) -> Result<ShellReply> {
        if let Some(log) = &command.log {
            command.heading.iter().for_each(|heading| log.info(heading));
            self.log = Some(log.stream());
        }
        let mut said = Vec::new();
        let status = self.until_mark(command.log.is_none().then_some(&mut said)).await;
        let status = status.context("the connection to the container was lost")?.parse()?;
        Ok(ShellReply { status, output: String::from_utf8_lossy(&said).into_owned() })
    }

    /// What follows the next mark on its line, or `None` if the stream ends first.
    async fn until_mark(&mut self, mut keep: Option<&mut Vec<u8>>) -> Option<String> {
        loop {
            match (self.frames.next().await?.ok()?, &mut keep) {
                (Frame::Mark(rest), _) => return Some(rest),
                (Frame::Text(text), Some(kept)) if kept.len() < HELD_BYTES => kept.extend(&text),
                (Frame::Text(_), Some(_)) => {}
                (Frame::Text(text), None) => self.log.iter_mut().for_each(|log| log.write(&text)),
            }
        }
    }
}

enum Frame {
    Text(BytesMut),
    Mark(String),
}

/// Splits output at a mark, which may follow text that has no line end.
struct Separator(String);

impl Decoder for Separator {
    type Item = Frame;
    type Error = io::Error;

    fn decode(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Frame>> {
        let Some(end) = memchr(b'\n', bytes) else {
            let spare = bytes.len().checked_sub(HELD_BYTES).filter(|spare| *spare > 0);
            return Ok(spare.map(|spare| Frame::Text(bytes.split_to(spare))));
        };
        Ok(Some(match memmem::find(&bytes[..end], self.0.as_bytes()) {
            None => Frame::Text(bytes.split_to(end + 1)),
            Some(0) => {
                let line = bytes.split_to(end + 1);
                Frame::Mark(String::from_utf8_lossy(&line[self.0.len()..end]).into_owned())
            }
            Some(at) => {
                let mut text = bytes.split_to(at);
                text.extend(b"\n");
                Frame::Text(text)
            }
        }))
    }

    fn decode_eof(&mut self, bytes: &mut BytesMut) -> io::Result<Option<Frame>> {
        Ok(self.decode(bytes)?.or_else(|| (!bytes.is_empty()).then(|| Frame::Text(bytes.split()))))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_mark_is_found_after_any_text_in_any_pieces(
            lines in "[<mar\n]{0,40}",
            unended in 0..3 * HELD_BYTES,
            piece in 1..2 * HELD_BYTES,
        ) {
            let text = lines + &"<".repeat(unended);
            let (mut marks, mut buffer) = (Separator("<mark>".into()), BytesMut::new());
            let (mut passed, mut found) = (Vec::new(), Vec::new());
            for piece in format!("{text}<mark>7\n").as_bytes().chunks(piece) {
                buffer.extend(piece);
                while let Some(frame) = marks.decode(&mut buffer).unwrap() {
                    match frame {
                        Frame::Text(text) => passed.extend(text),
                        Frame::Mark(rest) => found.push(rest),
                    }
                }
            }
            prop_assert_eq!(found, ["7"]);
            prop_assert_eq!(passed.trim_ascii_end(), text.trim_end().as_bytes());
        }
    }
}
