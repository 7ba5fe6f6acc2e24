//! Taking things out of the log: a copy, an export, and a place to edit.

use std::{
    io::{self, BufWriter, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{Filter, Layout, Line, Pane};
use crate::{
    logs::{Direction, Kind, Position, Reader, location, unstyled},
    tui::{app::Effect, jobs::Reporter, status::label, text::counted},
};

/// Terminals refuse a longer OSC 52, most of them silently.
const LONGEST_COPY: usize = 512 << 10;

impl Pane {
    /// Copies the selection, or else the marked line, or else the screen.
    pub fn copy(&mut self) {
        let mut shown = self.window.lines.range(self.shown()).map(|line| line.at);
        let screen = shown.next().map(|first| first..shown.next_back().unwrap_or(first).after());
        let Some(range) = self.selection().or(screen) else { return };
        if self.selected_from.take().is_some() {
            self.mark = None;
        }
        let transcript = self.transcript();
        self.saving = Some(self.jobs.spawn(move |job| {
            let mut text = io::Cursor::new(vec![0; LONGEST_COPY].into_boxed_slice());
            let lines = transcript.write(range, &mut text, job);
            let text = String::from_utf8_lossy(&text.get_ref()[..text.position() as usize]);
            let text = text.strip_suffix('\n').unwrap_or(&text).to_owned();
            job.send(move |app| {
                app.log.saving = None;
                let Ok(lines) = lines else {
                    return app
                        .complain("That is more than a terminal will copy: export it instead");
                };
                app.effects.push(Effect::Copy(text));
                app.tell(format!("Copied {}", counted(lines, "line")));
            });
        }));
    }

    /// Writes all that passes the filters to a new private file.
    pub fn export(&mut self, dir: PathBuf) {
        let transcript = self.transcript();
        self.saving = Some(self.jobs.spawn(move |job| {
            let exported = transcript.export(&dir, job);
            job.send(move |app| {
                app.log.saving = None;
                match exported {
                    Ok(path) => app.tell_for_good(format!("Exported to {}", path.display())),
                    Err(error) => app.complain(format!("Cannot export: {error:#}")),
                }
            });
        }));
    }

    /// The `file:line` nearest to the mark or the bottom of the screen that names a real file.
    /// `dirs` gives the folders that a resource's paths may start from.
    pub fn location<'a>(&self, dirs: impl Fn(&str) -> [&'a Path; 2]) -> Option<(PathBuf, u32)> {
        let here = self.shown_mark().map_or(self.shown().end, |at| self.window.index(at));
        let mut lines: Vec<_> = self.window.lines.iter().enumerate().collect();
        lines.sort_by_key(|(index, _)| index.abs_diff(here));
        lines.into_iter().find_map(|(_, line)| {
            let text = unstyled(line.text.as_bytes());
            location::find(str::from_utf8(&text).ok()?, dirs(&line.name))
        })
    }

    fn transcript(&self) -> Transcript {
        let layout = Layout { ascii: true, ..self.layout.clone() };
        Transcript { reader: self.reader.clone(), filter: self.filter.clone(), layout }
    }
}

/// The pane's lines as plain text, with the names and times that it shows.
struct Transcript {
    reader: Reader,
    filter: Filter,
    layout: Layout,
}

impl Transcript {
    fn export(&self, dir: &Path, job: &Reporter) -> Result<PathBuf> {
        let name = if let [name] = &self.filter.resources[..] { label(name) } else { "all" };
        let name = name.replace(|it: char| !it.is_alphanumeric(), "-");
        let prefix = format!("{name:.40}-");
        let file = tempfile::Builder::new().prefix(&prefix).suffix(".log").tempfile_in(dir)?;
        let mut out = BufWriter::with_capacity(64 << 10, file);
        self.write(Position::START..self.reader.end(), &mut out, job)?;
        anyhow::ensure!(job.is_wanted(), "canceled");
        Ok(out.into_inner().map_err(|error| error.into_error())?.keep()?.1)
    }

    /// Returns the number of lines.
    fn write(
        &self,
        range: Range<Position>,
        out: &mut impl Write,
        job: &Reporter,
    ) -> io::Result<usize> {
        let (mut count, mut unended) = (0, None);
        for chunk in self.filter.chunks(&self.reader, range, Direction::Forward, job) {
            let record = chunk.record;
            let time = self.layout.timestamps.then(|| self.layout.clock(record.time) + " ");
            let name = self.layout.mixed.then(|| format!("{} | ", label(chunk.name())));
            let prefix: String = time.into_iter().chain(name).collect();
            for (at, text) in self.filter.lines(&chunk) {
                match unended.take() {
                    Some(stream) if stream == record.stream => {}
                    Some(_) => write!(out, "\n{prefix}")?,
                    None => out.write_all(prefix.as_bytes())?,
                }
                if matches!(record.kind, Kind::RunStarted | Kind::RunEnded) {
                    let text = String::from_utf8_lossy(text).into();
                    let line = Line { at, record, name: Default::default(), text, is_error: false };
                    out.write_all(self.layout.dress(&line).text.as_bytes())?;
                } else {
                    out.write_all(&unstyled(text))?;
                }
                if record.kind == Kind::Piece {
                    unended = Some(record.stream);
                } else {
                    out.write_all(b"\n")?;
                    count += 1;
                }
            }
        }
        Ok(count + usize::from(unended.is_some()))
    }
}
