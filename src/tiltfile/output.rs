//! What a load prints, delayed until its secrets are known.
//!
//! A command may print a value long before `k8s_yaml` shows it to be a Secret's. So output waits
//! for the end of the load, which for most loads is at once. A slow load lets out early only what
//! is plainly progress, and erases a secret from that once it is known. A CI job's output cannot be
//! erased, so there nothing is let out early.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use memchr::memmem;
use parking_lot::Mutex;
use serde_bytes::ByteBuf;
use tokio_util::sync::CancellationToken;

use super::manifest::{self, SecretValue};
use crate::{formats::text::to_bytes, logs::Log, process::Sink};

/// How long a message or a line of stderr waits.
const SHORT_WAIT: Duration = Duration::from_millis(200);
/// How long a command must run on after a line of stdout, for that line to be progress.
const LONG_WAIT: Duration = Duration::from_secs(1);

/// How many warnings the Tiltfile's resource shows. The log has them all.
const SHOWN_WARNINGS: usize = 10;

/// The most that one command may write to one stream.
const MAX_OUTPUT_BYTES: usize = 256 << 20;

pub struct DelayedOutput {
    log: Log,
    is_ci: bool,
    backlog: Mutex<Backlog>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LineKind {
    Info,
    Warning,
    /// The line that announces a command.
    Command,
    /// Stdout that the Tiltfile makes use of. Any of it may end up in a Secret.
    Result,
    Stdout,
    Stderr,
}

/// The lines that wait, and what is known so far about the secrets in them.
#[derive(Default)]
struct Backlog {
    delayed: Vec<Lines>,
    /// Where in `delayed` the running command's lines begin.
    running: Option<usize>,
    /// What earlier commands gave the Tiltfile.
    results: Vec<Arc<ByteBuf>>,
    secrets: Vec<SecretValue>,
    /// How many of `secrets` the log knows.
    registered: usize,
    /// Each line of a secret, and what to show instead.
    secret_lines: HashMap<Vec<u8>, String>,
    scrub_disabled: bool,
    has_released: bool,
    warnings: Vec<String>,
}

/// One or more whole lines that arrived together.
struct Lines {
    kind: LineKind,
    text: Vec<u8>,
    at: Instant,
}

impl DelayedOutput {
    pub fn new(log: Log, is_ci: bool) -> Self {
        Self { log, is_ci, backlog: Mutex::default() }
    }

    pub fn info(&self, text: &str) {
        self.delay(LineKind::Info, to_bytes(text).into());
    }

    pub fn warn(&self, text: String) {
        let mut backlog = self.backlog.lock();
        if backlog.warnings.len() < SHOWN_WARNINGS {
            backlog.warnings.push(text.clone());
        }
        drop(backlog);
        self.delay(LineKind::Warning, to_bytes(&text).into());
    }

    fn delay(&self, kind: LineKind, text: Vec<u8>) {
        self.backlog.lock().delayed.push(Lines { kind, text, at: Instant::now() });
    }

    pub fn command_started(&self, announcement: Option<String>) {
        let mut backlog = self.backlog.lock();
        backlog.running = Some(backlog.delayed.len());
        let lines = |text: String| Lines {
            kind: LineKind::Command,
            text: to_bytes(&text).into(),
            at: Instant::now(),
        };
        backlog.delayed.extend(announcement.map(lines));
    }

    pub fn command_ended(&self, stdout: Arc<ByteBuf>) {
        let mut backlog = self.backlog.lock();
        backlog.running = None;
        backlog.results.push(stdout);
    }

    /// Starts to capture one stream of the running command.
    pub fn capture(self: &Arc<Self>, kind: LineKind, shown: bool) -> StreamCapture {
        StreamCapture { output: shown.then(|| self.clone()), kind, bytes: Arc::default() }
    }

    pub fn add_secrets(&self, secrets: impl IntoIterator<Item = SecretValue>) {
        self.backlog.lock().secrets.extend(secrets);
    }

    pub fn disable_scrub(&self, disabled: bool) {
        self.backlog.lock().scrub_disabled = disabled;
    }

    /// A load's error, without secrets, since it is shown in more places than the log.
    pub fn failed(&self, message: String) -> String {
        // A command's manifests may never have reached `k8s_yaml`.
        let results = std::mem::take(&mut self.backlog.lock().results);
        for result in results.iter().filter(|result| memmem::find(result, b"Secret").is_some()) {
            let text = String::from_utf8_lossy(result);
            for part in text.split("\n---").filter(|part| part.contains("Secret")) {
                match crate::formats::yaml::decode_stream(part) {
                    Ok(documents) => {
                        self.add_secrets(documents.iter().flat_map(manifest::secret_values))
                    }
                    // Nothing tells which of a malformed manifest's lines hold its values.
                    Err(_) if part.contains("kind") => self.hide_lines(part),
                    Err(_) => {}
                }
            }
        }
        self.without_secrets(&message)
    }

    pub fn warnings(&self) -> Vec<String> {
        let warnings = std::mem::take(&mut self.backlog.lock().warnings);
        let headline = |text: &String| Some(self.without_secrets(text).lines().next()?.to_owned());
        warnings.iter().filter_map(headline).collect()
    }

    fn without_secrets(&self, message: &str) -> String {
        let backlog = self.backlog.lock();
        let message = backlog.without_secret_lines(&to_bytes(message));
        backlog.secrets.iter().filter(|_| !backlog.scrub_disabled).fold(
            message,
            |message, secret| {
                message
                    .replace(&*String::from_utf8_lossy(secret.value.trim_ascii()), &secret.mask())
            },
        )
    }

    fn hide_lines(&self, text: &str) {
        let mut backlog = self.backlog.lock();
        if !backlog.scrub_disabled {
            let lines = text.lines().map(str::trim_ascii).filter(|line| !line.is_empty());
            backlog.secret_lines.extend(
                lines.map(|line| (line.into(), "[hidden: may be part of a Secret]\n".into())),
            );
        }
    }

    pub fn release_all(&self) {
        let mut backlog = self.backlog.lock();
        let delayed = std::mem::take(&mut backlog.delayed);
        self.write(&mut backlog, delayed);
    }

    /// Writes to the log the lines that have waited long enough and are plainly progress.
    pub fn release_progress(&self) {
        let mut backlog = self.backlog.lock();
        if self.is_ci && !backlog.scrub_disabled {
            return;
        }
        let (mut kept, mut released) = (Vec::new(), Vec::new());
        let (running, mut stdout_kept) = (backlog.running, false);
        for (index, lines) in std::mem::take(&mut backlog.delayed).into_iter().enumerate() {
            let is_live = running.is_some_and(|first| index >= first);
            let waited = |wait| lines.at.elapsed() >= wait;
            let is_progress = match lines.kind {
                LineKind::Result => false,
                LineKind::Stdout => {
                    is_live
                        && !stdout_kept
                        && waited(LONG_WAIT)
                        && manifest_start(&lines.text).is_none()
                }
                LineKind::Stderr => (is_live || kept.is_empty()) && waited(SHORT_WAIT),
                _ => {
                    (is_live || kept.is_empty())
                        && waited(SHORT_WAIT)
                        && !backlog.quotes_result(&lines.text)
                }
            };
            stdout_kept |= is_live && lines.kind == LineKind::Stdout && !is_progress;
            if is_progress && !is_live {
                backlog.running = backlog.running.map(|first| first - 1);
            }
            if is_progress { &mut released } else { &mut kept }.push(lines);
        }
        backlog.delayed = kept;
        if !released.is_empty() || backlog.has_released {
            self.write(&mut backlog, released);
            backlog.has_released = true;
        }
    }

    fn write(&self, backlog: &mut Backlog, released: Vec<Lines>) {
        if !backlog.scrub_disabled {
            for secret in &backlog.secrets[backlog.registered..] {
                self.log.add_secret(&secret.name, &secret.key, &secret.value);
                let lines = secret.value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
                for line in lines.filter(|line| line.len() >= manifest::MIN_SECRET_BYTES) {
                    backlog.secret_lines.insert(line.into(), secret.mask() + "\n");
                }
            }
            if backlog.has_released && backlog.registered < backlog.secrets.len() {
                self.log.erase_secrets();
            }
            backlog.registered = backlog.secrets.len();
        }
        let from_command = self.log.prefixed(" → ");
        for same_kind in released.chunk_by(|a, b| a.kind == b.kind) {
            let texts = same_kind.iter().map(|lines| backlog.without_secret_lines(&lines.text));
            match same_kind[0].kind {
                LineKind::Info | LineKind::Command => texts.for_each(|text| self.log.info(text)),
                LineKind::Warning => texts.for_each(|text| self.log.warn(text)),
                LineKind::Result | LineKind::Stdout | LineKind::Stderr => {
                    let mut stream = from_command.stream();
                    texts.for_each(|text| stream.write(text.as_bytes()));
                }
            }
        }
    }
}

impl Backlog {
    /// Masks secrets line by line. A manifest indents a value of many lines, and then the log does
    /// not recognise it as a whole.
    fn without_secret_lines(&self, text: &[u8]) -> String {
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let hidden = |line: &[u8]| self.secret_lines.get(line.trim_ascii()).map(|mask| mask.into());
        lines.map(|line| hidden(line).unwrap_or_else(|| String::from_utf8_lossy(line))).collect()
    }

    /// Whether a message repeats a word of what a command gave the Tiltfile.
    fn quotes_result(&self, message: &[u8]) -> bool {
        let words = message.split(|byte| !byte.is_ascii_alphanumeric());
        let in_results =
            |word| self.results.iter().any(|result| memmem::find(result, word).is_some());
        let in_message = |result: &Arc<ByteBuf>| {
            let value = result.trim_ascii();
            value.len() >= manifest::MIN_SECRET_BYTES && memmem::find(message, value).is_some()
        };
        self.results.iter().any(in_message)
            || words.filter(|word| word.len() >= manifest::MIN_SECRET_BYTES).any(in_results)
    }
}

/// The offset of the first line that could begin a manifest.
fn manifest_start(text: &[u8]) -> Option<usize> {
    const STARTS: [&str; 9] = [
        "---\n",
        "{",
        "[\n",
        "apiVersion:",
        "kind:",
        "metadata:",
        "data:",
        "stringData:",
        "items:",
    ];
    let mut lines = [0].into_iter().chain(memchr::memchr_iter(b'\n', text).map(|at| at + 1));
    lines.find(|&at| STARTS.iter().any(|start| text[at..].starts_with(start.as_bytes())))
}

/// Captures one output stream of a command, and shows its lines unless the command is quiet.
#[derive(Clone)]
pub struct StreamCapture {
    output: Option<Arc<DelayedOutput>>,
    kind: LineKind,
    /// All the bytes so far, and how many of them have gone to `output`.
    bytes: Arc<Mutex<(Vec<u8>, usize)>>,
}

impl StreamCapture {
    /// Past [`MAX_OUTPUT_BYTES`] it takes no more, and cancels `too_much`.
    pub fn sink(&self, too_much: CancellationToken) -> Sink {
        let capture = self.clone();
        Sink::With(Box::new(move |chunk| {
            let (bytes, shown) = &mut *capture.bytes.lock();
            if bytes.len() + chunk.len() > MAX_OUTPUT_BYTES {
                return too_much.cancel();
            }
            let lines_end = memchr::memrchr(b'\n', chunk).map(|at| bytes.len() + at + 1);
            bytes.extend_from_slice(chunk);
            if let (Some(output), Some(end)) = (&capture.output, lines_end) {
                let lines = &bytes[std::mem::replace(shown, end)..end];
                let (progress, manifest) = lines.split_at(manifest_start(lines).unwrap_or(0));
                for text in [progress, manifest].into_iter().filter(|text| !text.is_empty()) {
                    output.delay(capture.kind, text.into());
                }
            }
        }))
    }

    pub fn finish(self) -> Vec<u8> {
        let (bytes, shown) = std::mem::take(&mut *self.bytes.lock());
        if let Some(output) = self.output.filter(|_| shown < bytes.len()) {
            output.delay(self.kind, [&bytes[shown..], b"\n"].concat());
        }
        bytes
    }
}
