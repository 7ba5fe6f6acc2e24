//! The writing side: it scrubs and cleans text on the caller's thread, and sends it to the `writer`.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::RwLock;
use tokio::sync::watch;

use super::{
    IndexRecord, Kind, Level, Reader, Source,
    appender::{Appender, Cap},
    history::Owner,
    lines::Lines,
    plain,
    reader::author,
    record::ResourceKey,
    secrets::Secrets,
    segments::Segments,
    writer::{Write, Writer},
};
use crate::{
    model::{Name, Outcome, Reason, Run, brief, changed_files},
    support::dirs::{self, sweep},
};

/// Starts the name of a store's folder, and changes with the format of its files.
pub(super) const VERSION: &str = "v1-";

/// The writing side of one instance's logs. Cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    writer: Arc<Writer>,
    secrets: Arc<RwLock<Secrets>>,
    streams: AtomicU32,
    reader: Reader,
}

impl Store {
    /// A new store in the user's state folder. Earlier ones are cleared away as it needs the room.
    pub fn create(owner: &Owner) -> anyhow::Result<Self> {
        survive_file_size_limits();
        // Without a folder, as on a full disk, the appender says so and turns to memory.
        let Ok(root) = dirs::state("logs") else {
            let dir = || owner.next_folder(&std::env::temp_dir());
            let in_memory = || Self::on(Segments::new(dir(), ()), Cap::DISK);
            return Ok(Self::temporary().or_else(|_| in_memory())?);
        };
        let dir = owner.next_folder(&root);
        let claim = dirs::private(dir.clone()).and_then(|dir| Ok(sweep::claim(&dir)?));
        let segments = Segments::new(dir, claim.ok());
        let mut appender = Appender::new(segments.clone(), Cap::DISK);
        appender.history = Some(root);
        Ok(Self::start(segments, appender)?)
    }

    /// A store that is deleted when it and its readers have been dropped.
    pub fn temporary() -> anyhow::Result<Self> {
        let parent = tempfile::Builder::new().prefix("kilter-logs-").tempdir()?;
        let dir = dirs::private(parent.path().join(format!("{VERSION}temporary")))?;
        Ok(Self::on(Segments::new(dir, parent), Cap::DISK)?)
    }

    pub(super) fn on(segments: Arc<Segments>, cap: Cap) -> io::Result<Self> {
        Self::start(segments.clone(), Appender::new(segments, cap))
    }

    fn start(segments: Arc<Segments>, appender: Appender) -> io::Result<Self> {
        let (sender, grown) = watch::channel(());
        let writer = Arc::new(Writer::start(appender, sender)?);
        let reader =
            Reader { segments, grown, writer: Arc::downgrade(&writer), secrets: Arc::default() };
        let (secrets, streams) = (reader.secrets.clone(), AtomicU32::new(1));
        Ok(Self(Arc::new(Shared { writer, secrets, streams, reader })))
    }

    pub fn log(&self, name: &Name, source: Source) -> Log {
        let shown: Name = (*plain(name)).into();
        Log {
            store: self.0.clone(),
            author: shown.clone(),
            name: shown,
            resource: ResourceKey::of(name),
            source,
            prefix: "".into(),
            time: None,
        }
    }

    pub fn reader(&self) -> Reader {
        self.0.reader.clone()
    }

    /// `text` with its secrets replaced, for what is shown outside the log.
    pub fn scrub(&self, text: &str) -> String {
        self.0.secrets.read().scrub_text(text)
    }

    /// As [`Self::scrub`], without keeping the store's thread and folder alive.
    pub fn scrubber(&self) -> impl Fn(&str) -> String + Send + Sync + use<> {
        let secrets = self.0.secrets.clone();
        move |text| secrets.read().scrub_text(text)
    }

    /// Nothing more will be written: followers end once they have read the rest.
    pub fn close(&self) {
        self.0.writer.send(Write::Close);
    }
}

/// Where one resource's lines go. Cheap to clone. Writing never fails, and waits for neither
/// the disk nor a reader.
#[derive(Clone)]
pub struct Log {
    store: Arc<Shared>,
    name: Name,
    /// What is stored with each line: see [`author`].
    author: Name,
    resource: ResourceKey,
    source: Source,
    prefix: Arc<str>,
    /// `None` stamps each line as it comes.
    time: Option<Timestamp>,
}

impl Log {
    /// Of the resource.
    pub fn name(&self) -> &Name {
        &self.name
    }

    pub fn info(&self, text: impl AsRef<str>) {
        self.message(Kind::Text, Level::Info, text.as_ref());
    }

    pub fn warn(&self, text: impl AsRef<str>) {
        self.message(Kind::Text, Level::Warn, text.as_ref());
    }

    pub fn error(&self, text: impl AsRef<str>) {
        self.message(Kind::Text, Level::Error, text.as_ref());
    }

    /// The boundary that opens a run.
    pub fn run_started(&self, run: &Run) {
        self.store.writer.send(Write::StartRun(self.resource, run.number));
        let log = self.at(run.started);
        log.message(Kind::Heading, Level::Info, &plain(&heading(&run.reasons)));
        log.message(Kind::RunStarted, Level::Info, &plain(&run.reasons.iter().join(", ")));
    }

    /// The boundary that closes a run, after its error message if it has one.
    pub fn run_ended(&self, run: &Run) {
        let Some(end) = &run.end else { return };
        let log = self.at(end.at);
        let level = match end.outcome {
            Outcome::Succeeded => Level::Info,
            Outcome::Canceled => Level::Warn,
            Outcome::Failed | Outcome::TimedOut => Level::Error,
        };
        match level {
            Level::Info => {}
            Level::Warn if ["", "canceled"].contains(&&*end.message) => log.info("Canceled"),
            Level::Warn => log.info(format!("Canceled: {}", end.message)),
            Level::Error if self.name.is_tiltfile() => log.error(&end.message),
            Level::Error => log.error(format!("Build Failed: {}", end.message)),
        }
        let result = format!("{} in {}", end.outcome, brief(run.duration(end.at)));
        log.message(Kind::RunEnded, level, &result);
    }

    /// The same log, with this in front of each line: ` → `, `[sidecar] `.
    pub fn prefixed(&self, prefix: &str) -> Log {
        Log { prefix: format!("{}{}", self.prefix, plain(prefix)).into(), ..self.clone() }
    }

    /// The same log, for the lines of one container, which is named by its `full_name`.
    pub fn of_replica(&self, replica: &str) -> Log {
        Log { author: author(&self.name, replica).into(), ..self.clone() }
    }

    /// The same log, for lines that were written at a known time.
    pub fn at(&self, time: Timestamp) -> Log {
        Log { time: Some(time), ..self.clone() }
    }

    /// For one stream of bytes, which need not come in whole lines. Dropping it ends the last line.
    pub fn stream(&self) -> Stream {
        let lines = Lines::new(self.prefix.clone());
        Stream { log: self.clone(), record: self.record(), held: Vec::new(), lines, draft: None }
    }

    /// From now on, replace `value` in every log with `[redacted secret <name>:<key>]`.
    pub fn add_secret(&self, name: &str, key: &str, value: &[u8]) {
        self.store.secrets.write().add(name, key, value);
    }

    /// Overwrites the secrets in what the resource's current run wrote before they were known.
    pub fn erase_secrets(&self) {
        if let Some(finder) = self.store.secrets.read().line_finder() {
            self.store.writer.send(Write::Erase(self.resource, finder));
        }
    }

    /// Whether `text` would be redacted, wholly or in part.
    pub fn hides(&self, text: &str) -> bool {
        self.store.secrets.read().scrub(&mut Vec::new(), text.as_bytes(), false) != text.as_bytes()
    }

    fn message(&self, kind: Kind, level: Level, text: &str) {
        let record = IndexRecord { level, ..self.record() };
        let mut emit = |found, text: &str| {
            self.append(
                IndexRecord { kind: if found == Kind::Text { kind } else { found }, ..record },
                text,
            );
        };
        let mut lines = Lines::new(self.prefix.clone());
        let text = if text.is_empty() { "\n" } else { text };
        let scrubbed = self.store.secrets.read().scrub(&mut Vec::new(), text.as_bytes(), false);
        lines.feed(&scrubbed, &mut emit);
        lines.finish(&mut emit);
    }

    /// What the records of a new stream have in common.
    fn record(&self) -> IndexRecord {
        let stream = self.store.streams.fetch_add(1, Ordering::Relaxed);
        IndexRecord {
            resource: self.resource,
            source: self.source,
            stream,
            ..IndexRecord::default()
        }
    }

    fn append(&self, record: IndexRecord, text: &str) {
        let text = self.store.secrets.read().scrub_cleaned(text, record.kind == Kind::Draft);
        let record = IndexRecord { time: self.time.unwrap_or_else(Timestamp::now), ..record };
        self.store.writer.send(Write::Lines(record, self.author.clone(), text.into_owned()));
    }
}

pub struct Stream {
    log: Log,
    record: IndexRecord,
    /// What may be the start of a secret.
    held: Vec<u8>,
    lines: Lines,
    /// The unended line that readers see.
    draft: Option<String>,
}

impl Stream {
    /// Blocks while the disk is far behind.
    pub fn write(&mut self, bytes: &[u8]) {
        self.log.store.writer.wait_for_room();
        self.take(bytes, true);
    }

    fn take(&mut self, bytes: &[u8], more: bool) {
        let Self { log, record, held, lines, draft } = self;
        let mut emit = |kind, text: &str| {
            *draft = None;
            log.append(IndexRecord { kind, ..*record }, text);
        };
        let scrubbed = log.store.secrets.read().scrub(held, bytes, more);
        lines.feed(&scrubbed, &mut emit);
        if more {
            lines.flush(&mut emit);
        } else {
            lines.finish(&mut emit);
        }
        let unended = lines.draft();
        if unended != *draft {
            match &unended {
                Some(text) => log.append(IndexRecord { kind: Kind::Draft, ..*record }, text),
                None => log.store.writer.send(Write::HideDraft { stream: record.stream }),
            }
            *draft = unended;
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.take(&[], false);
    }
}

/// Makes a write past `ulimit -f` fail as one to a full disk does, instead of ending kilter. Unlike
/// an ignored signal, a handler is not passed on to children.
fn survive_file_size_limits() {
    extern "C" fn nothing(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGXFSZ, nothing as *const () as libc::sighandler_t) };
}

/// How Tilt opens a run, which scripts look for.
fn heading(reasons: &[Reason]) -> String {
    const LISTED: usize = 5;
    if let Some(files) = changed_files(reasons)
        && !reasons.contains(&Reason::FirstRun)
    {
        let noun = if files.count == 1 { "File" } else { "Files" };
        let more = if files.count > LISTED { " ..." } else { "" };
        let listed = files.listed.iter().take(LISTED).join(" ");
        return format!("{} {noun} Changed: [{listed}{more}]", files.count);
    }
    match reasons.first() {
        None | Some(Reason::FirstRun | Reason::Files(_)) => "Initial Build".into(),
        Some(Reason::Trigger) => "CLI Trigger".into(),
        Some(Reason::Restart) => "Restart".into(),
        Some(Reason::Config) => "Config Changed".into(),
        Some(Reason::Args) => "Tilt Args".into(),
        Some(Reason::Dependency(_)) => "Dependency Updated".into(),
        Some(Reason::Retry(attempt)) => format!("Retry {attempt}"),
        Some(Reason::NewContainer) => "New Container".into(),
        Some(Reason::Fallback(why)) => format!("Rebuild: {why}"),
    }
}
