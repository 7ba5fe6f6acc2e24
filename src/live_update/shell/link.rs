//! Sending bytes to `agent.sh` in the way that suits the link and the container's tools.
//!
//! Compressing takes longer than a quick link does, so it is only for one that is far or slow.

use std::{
    collections::VecDeque,
    io::{self, Read, Seek, SeekFrom, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use flate2::{Compression, write::GzEncoder};
use tempfile::SpooledTempFile;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    task::spawn_blocking,
};

/// A container on this machine or its network answers sooner.
const NEAR: Duration = Duration::from_millis(8);
/// In bytes a second. Compressing and unpacking are both several times quicker.
const SLOW: f64 = 16e6;
/// A pause that is no longer says nothing about the link.
const HICCUP: Duration = Duration::from_millis(200);
/// Less than this fits in the packets that TCP sends without waiting for an answer.
const SMALL: u64 = 8 << 10;
/// Each piece costs the container a process or two, and nothing is sent until the first is ready.
const PLAIN_PIECE: u64 = 2 << 20;
const GZIP_PIECE: u64 = 512 << 10;
const PIECES_AHEAD: usize = 3;

pub struct Link {
    /// The container can take some bytes and leave the next ones unread.
    takes_exactly: bool,
    has_gzip: bool,
    /// One quick answer proves it, while a slow one may only mean a busy machine.
    is_near: AtomicBool,
}

impl Link {
    /// From the words with which the agent says what it can do.
    pub fn new(abilities: &str) -> Self {
        let can = |word| abilities.split_whitespace().any(|it| it == word);
        Self { takes_exactly: can("exact"), has_gzip: can("gzip"), is_near: false.into() }
    }

    pub fn note_round_trip(&self, took: Duration) {
        self.is_near.fetch_or(took < NEAR, Relaxed);
    }

    /// Compressing can delay the very answer that would prove the link near. So a file that is large
    /// enough for that to matter waits for its request to be acknowledged.
    pub fn must_hear_before(&self, file: &mut SpooledTempFile) -> io::Result<bool> {
        Ok(!self.is_near.load(Relaxed) && file.seek(SeekFrom::End(0))? > PLAIN_PIECE)
    }

    /// A line of code. A shell reads one a byte at a time, so a long one goes as data.
    pub fn line(&self, code: &[u8]) -> Vec<u8> {
        if self.takes_exactly && code.len() as u64 > SMALL {
            return [format!("eval \"$(k_take {})\"\n", code.len()).as_bytes(), code].concat();
        }
        [code, b"\n"].concat()
    }

    /// Sends the whole file, as `k_receive` takes it.
    pub async fn send(
        &self,
        from: &mut SpooledTempFile,
        to: &mut (impl AsyncWrite + Unpin),
    ) -> io::Result<()> {
        let mut left = from.seek(SeekFrom::End(0))?;
        from.rewind()?;
        if left < SMALL || !(self.takes_exactly && self.has_gzip) {
            to.write_all(format!("plain {left}\n").as_bytes()).await?;
            while left > 0 {
                to.write_all(&take(from, &mut left, GZIP_PIECE)?).await?;
            }
            return Ok(());
        }

        let (began, mut sent, mut is_slow) = (Instant::now(), 0, false);
        let mut ahead = VecDeque::new();
        loop {
            while left > 0 && ahead.len() < PIECES_AHEAD {
                let compress = is_slow || !self.is_near.load(Relaxed);
                let bytes = take(from, &mut left, if compress { GZIP_PIECE } else { PLAIN_PIECE })?;
                ahead.push_back(spawn_blocking(move || piece(bytes, compress)));
            }
            let Some(next) = ahead.pop_front() else { return Ok(()) };
            let (form, bytes) = next.await?;
            let more = if left > 0 || !ahead.is_empty() { " more" } else { "" };
            to.write_all(format!("{form} {}{more}\n", bytes.len()).as_bytes()).await?;
            to.write_all(&bytes).await?;
            sent += bytes.len();
            is_slow |= began.elapsed() > HICCUP + Duration::from_secs_f64(sent as f64 / SLOW);
        }
    }
}

fn take(from: &mut SpooledTempFile, left: &mut u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; most.min(*left) as usize];
    from.read_exact(&mut bytes)?;
    *left -= bytes.len() as u64;
    Ok(bytes)
}

/// The form in which the bytes travel, and they in that form.
fn piece(bytes: Vec<u8>, compress: bool) -> (&'static str, Vec<u8>) {
    let gzip = || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&bytes).and_then(|()| encoder.finish()).ok()
    };
    match compress.then(gzip).flatten() {
        Some(smaller) if smaller.len() < bytes.len() => ("gzip", smaller),
        _ => ("plain", bytes),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, duplex};

    use super::*;

    /// The form of each piece, to a reader that pauses once the first has begun.
    async fn forms(link: &Link, bytes: &[u8], pause: Duration) -> Vec<String> {
        let mut file = SpooledTempFile::new(usize::MAX);
        file.write_all(bytes).unwrap();
        let (mut near, mut far) = duplex(64 << 10);
        let send = async move { link.send(&mut file, &mut near).await.unwrap() };
        let receive = async {
            let mut received = vec![far.read_u8().await.unwrap()];
            tokio::time::sleep(pause).await;
            far.read_to_end(&mut received).await.unwrap();
            received
        };
        let ((), received) = tokio::join!(send, receive);
        let (mut rest, mut forms) = (&received[..], Vec::new());
        while let Some(end) = memchr::memchr(b'\n', rest) {
            let words = Vec::from_iter(str::from_utf8(&rest[..end]).unwrap().split(' '));
            rest = &rest[end + 1 + words[1].parse::<usize>().unwrap()..];
            assert_eq!(words.len() == 3, !rest.is_empty(), "{words:?}");
            forms.push(words[0].to_owned());
        }
        forms
    }

    #[tokio::test]
    async fn only_what_shrinks_is_compressed_and_only_for_a_container_that_can_unpack_it() {
        let mut bytes = vec![0; GZIP_PIECE as usize + 20_000];
        fastrand::Rng::with_seed(1).fill(&mut bytes[GZIP_PIECE as usize..]);
        let forms = async |abilities, bytes: &[u8]| {
            forms(&Link::new(abilities), bytes, Duration::ZERO).await
        };
        assert_eq!(forms("exact gzip", &bytes).await, ["gzip", "plain"]);
        assert_eq!(forms("exact gzip", &bytes[..1024]).await, ["plain"]);
        assert_eq!(forms("exact", &bytes).await, ["plain"]);
        assert_eq!(forms("gzip", &bytes).await, ["plain"]);
    }

    #[tokio::test]
    async fn a_near_link_gets_plain_bytes_until_it_proves_slow() {
        let link = Link::new("exact gzip");
        link.note_round_trip(Duration::ZERO);
        link.note_round_trip(NEAR * 10);
        let bytes = vec![0; PLAIN_PIECE as usize * PIECES_AHEAD + 20_000];
        assert_eq!(forms(&link, &bytes, HICCUP * 2).await, ["plain", "plain", "plain", "gzip"]);
    }
}
