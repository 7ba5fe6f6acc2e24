//! Reading a snapshot file, which may come from anyone. Every size is bounded, the log is cleaned as
//! a process's output is, and nothing touches the disk.

use std::{
    collections::{HashMap, HashSet},
    io::{self, BufRead, BufReader, Read},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::read::GzDecoder;

use super::{Capture, Entry, FORMAT, Header, LIMIT, MIB, STATE_LIMIT, VERSION};
use crate::{
    logs::{
        IndexRecord, Kind, Reader, appender::Appender, lines::Lines, plain, reader::author,
        record::ResourceKey, segments::Segments,
    },
    model::{Reason, ResourceStatus, Snapshot},
};

const HEADER_LIMIT: usize = MIB;
const ENTRY_LIMIT: usize = 16 * MIB;
const LONGEST_NAME: usize = 4096;

pub fn read(file: impl Read) -> Result<(Capture, Reader)> {
    read_within(file, LIMIT)
}

pub(super) fn read_within(file: impl Read, limit: usize) -> Result<(Capture, Reader)> {
    // Packed data can go on for ever and unpack to nothing.
    let mut file = BufReader::new(file.take(limit as u64));
    match file.fill_buf()?.first() {
        Some(0x1f) => {}
        Some(b'{') => bail!("it is not one of kilter's. A snapshot of Tilt's opens only in Tilt"),
        _ => bail!("it is not a snapshot"),
    }
    let from = BufReader::with_capacity(64 << 10, GzDecoder::new(file));
    let mut file = Unpacked { from, line: Vec::new(), number: 0, used: 0, limit };

    file.advance(HEADER_LIMIT)?;
    let header = serde_json::from_slice::<Header>(&file.line).ok();
    let header = header.filter(|it| it.format == FORMAT).context("it is not a snapshot")?;
    ensure!(
        header.version == VERSION,
        "kilter {:.40} wrote it in format {}, and this one reads format {VERSION}. Upgrade kilter",
        plain(&header.kilter),
        header.version
    );
    file.advance(STATE_LIMIT)?;
    let state = sane(serde_json::from_slice(&file.line).map_err(|error| file.damaged(error))?);
    let logs = file.logs(&state)?;
    Ok((Capture { state: Arc::new(state), taken: header.taken }, logs))
}

struct Unpacked<R> {
    from: R,
    line: Vec<u8>,
    number: usize,
    used: usize,
    limit: usize,
}

impl<R: BufRead> Unpacked<R> {
    /// Reads the next line, if there is one.
    fn advance(&mut self, longest: usize) -> Result<bool> {
        self.line.clear();
        self.number += 1;
        let size = match (&mut self.from).take(longest as u64 + 1).read_until(b'\n', &mut self.line)
        {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => bail!("it is cut short"),
            size => size.context("it is damaged")?,
        };
        ensure!(size <= longest, "line {} is longer than {} MiB", self.number, longest / MIB);
        self.spend(size).map(|()| size > 0)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.used += bytes;
        ensure!(self.used <= self.limit, "it unpacks to more than {} MiB", self.limit / MIB);
        Ok(())
    }

    /// The cause can quote the file.
    fn damaged(&self, cause: impl ToString) -> anyhow::Error {
        anyhow!("line {} is damaged: {:.200}", self.number, plain(&cause.to_string()))
    }

    fn logs(&mut self, state: &Snapshot) -> Result<Reader> {
        // The store finds a resource by its real name, but keeps only the cleaned one.
        let key = |it: &Arc<ResourceStatus>| (plain(&it.name).into(), ResourceKey::of(&it.name));
        let keys: HashMap<String, _> = state.resources.iter().map(key).collect();
        let segments = Segments::new("".into(), ());
        let mut appender = Appender::in_memory(segments.clone());
        while self.advance(ENTRY_LIMIT)? {
            let Entry { resource, replica, time, kind, level, source, run, stream, text } =
                serde_json::from_slice(&self.line).map_err(|error| self.damaged(error))?;
            if resource.len().max(replica.len()) > LONGEST_NAME
                || matches!(kind, Kind::Draft | Kind::Replaced)
            {
                return Err(self.damaged("no log has such an entry"));
            }
            let name = plain(&resource);
            let resource = keys.get(&*name).copied().unwrap_or_else(|| ResourceKey::of(&name));
            let name = author(&name, &replica);
            let record = IndexRecord { time, level, source, stream, resource, ..<_>::default() };
            appender.start_run(resource, run);
            // Cleaning can make text longer, as when it moves the cursor.
            let (mut stored, room) = (0, self.line.len() + self.limit - self.used);
            let mut keep = |found, text: &str| {
                stored += name.len() + text.len();
                if stored <= room {
                    let kind = if found == Kind::Text { kind } else { found };
                    appender.append(IndexRecord { kind, ..record }, &name, text);
                }
            };
            let mut lines = Lines::new("".into());
            lines.feed(text.as_bytes(), &mut keep);
            lines.finish(&mut keep);
            self.spend(stored.saturating_sub(self.line.len()))?;
        }
        Ok(Reader::finished(segments))
    }
}

/// Makes true what front ends take for granted of an engine's state.
fn sane(Snapshot { instance, mut resources, .. }: Snapshot) -> Snapshot {
    let mut names = HashSet::new();
    resources.retain(|resource| names.insert(resource.name.clone()));
    for resource in resources.iter_mut().map(Arc::make_mut) {
        resource.tty = false;
        let runs = Arc::make_mut(&mut resource.runs);
        runs.drain(..runs.len().saturating_sub(ResourceStatus::HISTORY));
        for reason in runs.iter_mut().flat_map(|run| &mut run.reasons) {
            if let Reason::Files(files) = reason {
                files.count = files.count.max(files.listed.len());
            }
        }
    }
    Snapshot { instance, resources, ..Snapshot::default() }
}
