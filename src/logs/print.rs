//! Tilt's stream format, for `ci`, `up --stream` and `logs`.

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    ops::Range,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use jiff::{Timestamp, tz::TimeZone};

use super::{
    Chunk, Direction, IndexRecord, Inert, Kind, Level, Position, Reader, Select, Source, unstyled,
};
use crate::model::Name;

const NAME_COLUMNS: usize = 13;
/// An unended line is a prompt, and not just the edge of a buffer, once it has waited this long.
const PROMPT_WAIT: Duration = Duration::from_millis(100);
/// A pipe cannot rewrite a progress bar, so each state of it costs a line.
const PROGRESS_WAIT: Duration = Duration::from_secs(2);
/// A longer line is printed as several.
const LONGEST_LINE: usize = 64 << 20;

/// What `ci`, `up --stream` and `logs` print.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Empty for all.
    pub resources: Vec<Name>,
    /// It also counts the level that a line gives itself.
    pub min_level: Option<Level>,
    pub source: Option<Source>,
    pub since: Option<Timestamp>,
    pub tail: Option<usize>,
    /// Go on until the store closes.
    pub follow: bool,
    /// Tilt's JSON lines, instead of `name │ text`.
    pub json: bool,
    /// Keep colours.
    pub color: bool,
    /// Leave out `name │ `.
    pub bare: bool,
    /// Start each line with its time, in the local zone.
    pub timestamps: bool,
    /// Break up what GitHub Actions would take for a command.
    pub inert: bool,
}

/// Prints in Tilt's stream format. It blocks, so give it a thread of its own.
pub fn print(reader: &Reader, query: &Query, out: impl Write) -> io::Result<()> {
    let level = query.min_level.unwrap_or_default();
    let select = Select {
        resources: query.resources.clone(),
        source: query.source,
        since: query.since,
        kinds: match level {
            Level::Info => &[Kind::Text, Kind::Piece, Kind::Draft, Kind::Heading],
            _ => &[Kind::Text, Kind::Piece],
        },
    };
    let mut printer = Printer {
        query,
        out: BufWriter::with_capacity(64 << 10, Inert::new(out, query.inert)),
        pieces: HashMap::new(),
        drafts: IndexMap::new(),
        unended: None,
    };
    reader.flush();
    let mut grown = reader.grown();
    grown.mark_unchanged();
    let mut end = reader.end();
    let start = query.tail.map(|lines| tail(reader, &select, level, end, lines));
    printer.range(reader, &select, start.unwrap_or_default()..end)?;
    if query.follow {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let mut open = true;
        while open {
            let due = printer.show_due_drafts()?;
            printer.out.flush()?;
            open = runtime.block_on(async {
                let Some(due) = due else { return grown.changed().await.is_ok() };
                !matches!(tokio::time::timeout_at(due.into(), grown.changed()).await, Ok(Err(_)))
            });
            let start = end;
            end = reader.end().max(start);
            printer.range(reader, &select, start..end)?;
        }
    }
    printer.finish()
}

/// Where the last `lines` lines of this level or worse start.
fn tail(
    reader: &Reader,
    select: &Select,
    level: Level,
    end: Position,
    mut lines: usize,
) -> Position {
    let mut start = end;
    for chunk in reader.chunks(select, Position::START..end, Direction::Backward) {
        let all_pass = chunk.record.level >= level;
        for (at, _) in chunk.lines().rev().filter(|it| all_pass || chunk.level_of(it.1) >= level) {
            // A long line counts at its end, unless it is its start that states the level.
            if chunk.record.kind != Kind::Piece || !all_pass {
                let Some(fewer) = lines.checked_sub(1) else { return start };
                lines = fewer;
            }
            start = at;
        }
    }
    start
}

struct Printer<'a, W: Write> {
    query: &'a Query,
    out: BufWriter<W>,
    /// By stream: the start of a very long line.
    pieces: HashMap<u32, Vec<u8>>,
    /// By stream: its unended line, and when to show that unless it has been shown.
    drafts: IndexMap<u32, (Chunk, Option<Instant>)>,
    /// The stream and text of the draft that the output ends in.
    unended: Option<(u32, Vec<u8>)>,
}

impl<W: Write> Printer<'_, W> {
    fn range(
        &mut self,
        reader: &Reader,
        select: &Select,
        range: Range<Position>,
    ) -> io::Result<()> {
        let (mut segment, last) = (range.start.segment, range.end.segment);
        for chunk in reader.chunks(select, range, Direction::Forward) {
            let passed = std::mem::replace(&mut segment, chunk.at.segment)..chunk.at.segment;
            self.report_gap(reader, passed)?;
            self.chunk(chunk)?;
        }
        self.report_gap(reader, segment..last)
    }

    fn report_gap(&mut self, reader: &Reader, mut segments: Range<u32>) -> io::Result<()> {
        const GAP: &str = "Lines may be missing here: the log store no longer has them";
        if segments.all(|number| reader.segments.open(number).is_ok()) {
            return Ok(());
        }
        self.end_line()?;
        if self.query.json {
            let record = IndexRecord {
                level: Level::Warn,
                time: Timestamp::now(),
                ..IndexRecord::default()
            };
            return writeln!(self.out, "{}", json(&record, record.level, "", GAP.as_bytes()));
        }
        writeln!(self.out, "WARNING: {GAP}")
    }

    fn chunk(&mut self, chunk: Chunk) -> io::Result<()> {
        let stream = chunk.record.stream;
        if chunk.record.kind == Kind::Draft {
            let due = match self.drafts.get(&stream) {
                None => Instant::now() + PROMPT_WAIT,
                Some((_, due)) => due.unwrap_or_else(|| Instant::now() + PROGRESS_WAIT),
            };
            self.drafts.insert(stream, (chunk, Some(due)));
            return Ok(());
        }
        self.drafts.shift_remove(&stream);
        if chunk.record.kind == Kind::Heading && !self.query.json && self.query.tail.is_none() {
            self.lines(&chunk, b"\n")?;
        }
        self.whole(&chunk)
    }

    /// Prints a chunk, joined to the pieces before it.
    fn whole(&mut self, chunk: &Chunk) -> io::Result<()> {
        let start = self.pieces.remove(&chunk.record.stream);
        if start.is_none() && chunk.record.kind != Kind::Piece {
            return self.wanted_lines(chunk, &chunk.text);
        }
        let mut text = start.unwrap_or_default();
        text.extend_from_slice(&chunk.text);
        if chunk.record.kind != Kind::Piece || text.len() > LONGEST_LINE {
            return self.wanted_lines(chunk, &text);
        }
        text.pop();
        self.pieces.insert(chunk.record.stream, text);
        Ok(())
    }

    fn wanted_lines(&mut self, chunk: &Chunk, text: &[u8]) -> io::Result<()> {
        let Some(level) = self.query.min_level.filter(|&level| level > chunk.record.level) else {
            return self.lines(chunk, text);
        };
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        lines.filter(|line| chunk.level_of(line) >= level).try_for_each(|it| self.lines(chunk, it))
    }

    /// Prints `text` as lines of `chunk`. It is a draft if it ends in no newline.
    fn lines(&mut self, chunk: &Chunk, text: &[u8]) -> io::Result<()> {
        let text = if self.query.color && !self.query.json { text.into() } else { unstyled(text) };
        if self.query.json {
            return text.split_inclusive(|&byte| byte == b'\n').try_for_each(|line| {
                let mut object = json(&chunk.record, chunk.level_of(line), chunk.name(), line);
                let fields = ["container", "pod"].into_iter().zip(chunk.replica().rsplit('/'));
                for (field, name) in fields.filter(|(_, name)| !name.is_empty()) {
                    object[field] = name.into();
                }
                serde_json::to_writer(&mut self.out, &object)?;
                self.out.write_all(b"\n")
            });
        }
        let mut prefix = if self.query.bare { String::new() } else { name_column(chunk.name()) };
        if self.query.timestamps {
            let time = chunk.record.time.to_zoned(TimeZone::system());
            prefix = format!("{} {prefix}", time.strftime("%Y-%m-%dT%H:%M:%S%.3f%:z"));
        }
        let goes_on = |(stream, shown): &mut (u32, Vec<u8>)| {
            *stream == chunk.record.stream && text.starts_with(shown)
        };
        let mut start = match self.unended.take_if(goes_on) {
            Some((_, shown)) => shown.len(),
            None => {
                self.end_line()?;
                let level = match chunk.record.level {
                    Level::Info => "",
                    Level::Warn => "WARNING: ",
                    Level::Error => "ERROR: ",
                };
                write!(self.out, "{prefix}{level}")?;
                0
            }
        };
        for newline in memchr::memchr_iter(b'\n', &text[..text.len().saturating_sub(1)]) {
            self.out.write_all(&text[start..=newline])?;
            self.out.write_all(prefix.as_bytes())?;
            start = newline + 1;
        }
        self.out.write_all(&text[start..])?;
        self.unended = (!text.ends_with(b"\n")).then(|| (chunk.record.stream, text.into_owned()));
        Ok(())
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.unended.take().map_or(Ok(()), |_| self.out.write_all(b"\n"))
    }

    /// Returns when the next draft is due. JSON has only whole lines.
    fn show_due_drafts(&mut self) -> io::Result<Option<Instant>> {
        if self.query.json {
            return Ok(None);
        }
        let now = Instant::now();
        let due: Vec<Chunk> = (self.drafts.values_mut())
            .filter_map(|(chunk, due)| due.take_if(|due| *due <= now).map(|_| chunk.clone()))
            .filter(|chunk| !self.pieces.contains_key(&chunk.record.stream))
            .collect();
        due.iter().try_for_each(|chunk| self.lines(chunk, &chunk.text[..chunk.text.len() - 1]))?;
        Ok(self.drafts.values().filter_map(|(_, due)| *due).min())
    }

    fn finish(mut self) -> io::Result<()> {
        std::mem::take(&mut self.drafts).values().try_for_each(|(chunk, _)| self.whole(chunk))?;
        self.end_line()?;
        self.out.flush()
    }
}

fn name_column(name: &str) -> String {
    if name.is_empty() || name == &*Name::tiltfile() {
        String::new()
    } else if name.chars().count() > NAME_COLUMNS {
        format!("{name:.*}… │ ", NAME_COLUMNS - 1)
    } else {
        format!("{name:>NAME_COLUMNS$} │ ")
    }
}

fn json(record: &IndexRecord, level: Level, name: &str, line: &[u8]) -> serde_json::Value {
    let source = if record.source == Source::Build { "build" } else { "runtime" };
    serde_json::json!({
        "time": record.time,
        "resource": name,
        "level": level,
        "message": String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line)),
        "spanID": format!("{source}:{name}:{}", record.run),
        "progressID": "",
        "buildEvent": if record.kind == Kind::Heading { "init" } else { "" },
        "source": source,
    })
}
