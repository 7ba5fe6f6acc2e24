//! Writing a snapshot file: scrubbed once more, and small enough to be opened.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File, Permissions},
    io::{BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use flate2::{Compression, write::GzEncoder};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use super::{Capture, Entry, FORMAT, Header, LIMIT, STATE_LIMIT, VERSION};
use crate::{
    logs::{Chunk, Direction, Kind, Level, Position, Reader, Select, secrets::Secrets},
    model::{Name, ResourceStatus, Snapshot},
};

/// A link, a pipe or a device, which is written to and must not be replaced.
pub fn is_special(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_file())
}

/// The file appears whole or not at all. A `failure` becomes the last line of its log.
pub fn save(path: &Path, capture: &Capture, logs: &Reader, failure: Option<&str>) -> Result<()> {
    let write_to = |file: &File| write(file, capture, logs, failure, LIMIT / 2);
    let save = || -> Result<()> {
        if is_special(path) {
            return write_to(&File::create(path)?);
        }
        let path = std::path::absolute(path)?;
        let dir = path.parent().unwrap_or(&path);
        fs::create_dir_all(dir)?;
        // As any new file: a CI job often uploads it as another user.
        let mode = Permissions::from_mode(0o666);
        let file =
            tempfile::Builder::new().prefix(".kilter-").permissions(mode).tempfile_in(dir)?;
        write_to(file.as_file())?;
        Ok(file.persist(&path).map(drop).map_err(|error| error.error)?)
    };
    save().with_context(|| format!("cannot write {}", path.display()))
}

/// The log gets about `room` bytes.
pub(super) fn write(
    out: impl Write,
    capture: &Capture,
    logs: &Reader,
    failure: Option<&str>,
    room: usize,
) -> Result<()> {
    logs.flush();
    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    let header = Header {
        format: FORMAT.into(),
        version: VERSION,
        kilter: env!("CARGO_PKG_VERSION").into(),
        taken: capture.taken,
    };
    // A copy, since a load that adds a secret must not wait for the file.
    let secrets = logs.secrets.read().clone();
    let mut put = |line: Vec<u8>| out.write_all(&line).and_then(|()| out.write_all(b"\n"));
    put(serde_json::to_vec(&header)?)?;
    put(state(&capture.state, &secrets)?)?;

    let end = logs.end();
    let chunks = || logs.chunks(&Select::default(), Position::START..end, Direction::Forward);
    let (mut excess, mut cut) = (excess(chunks(), room), HashSet::new());
    for chunk in chunks() {
        let (name, record) = (chunk.name(), chunk.record);
        if let Some(excess) = excess.get_mut(name).filter(|excess| **excess > 0) {
            *excess = excess.saturating_sub(size(&chunk));
            if cut.insert(name.to_owned()) {
                const CUT: &str = "Its earliest lines are left out, to keep this snapshot small";
                put(serde_json::to_vec(&notice(name, record.time, Level::Warn, CUT))?)?;
            }
            continue;
        }
        // A secret may have become known only after it was logged.
        let text = secrets.scrub_cleaned(&String::from_utf8_lossy(&chunk.text), false).into_owned();
        put(serde_json::to_vec(&Entry {
            resource: name.into(),
            replica: secrets.scrub_text(chunk.replica()),
            time: record.time,
            kind: if record.kind == Kind::Draft { Kind::Text } else { record.kind },
            level: record.level,
            source: record.source,
            run: record.run,
            stream: record.stream,
            text,
        })?)?;
    }
    if let Some(failure) = failure.map(|failure| secrets.scrub_text(failure)) {
        put(serde_json::to_vec(&notice(
            &Name::tiltfile(),
            capture.taken,
            Level::Error,
            &failure,
        ))?)?;
    }
    Ok(out.into_inner().map_err(|error| error.into_error())?.finish()?.flush()?)
}

fn notice(resource: &str, time: Timestamp, level: Level, text: &str) -> Entry {
    Entry { resource: resource.into(), time, level, text: format!("{text}\n"), ..Entry::default() }
}

/// No less than its entry takes.
fn size(chunk: &Chunk) -> usize {
    const FIELDS: usize = 176;
    let size = |&byte: &u8| match byte {
        0x1b => 6,
        b'"' | b'\\' | b'\n' | b'\t' => 2,
        _ => 1,
    };
    let names = chunk.name().len() + chunk.replica().len();
    FIELDS + 2 * names + chunk.text.iter().map(size).sum::<usize>()
}

/// How much each resource must lose. They share the room, so a flood costs a quiet one nothing.
fn excess(chunks: impl Iterator<Item = Chunk>, mut room: usize) -> HashMap<String, usize> {
    let mut sizes = HashMap::<String, usize>::new();
    chunks.for_each(|chunk| *sizes.entry(chunk.name().into()).or_default() += size(&chunk));
    let sharers = (1..=sizes.len()).rev();
    for (size, sharers) in sizes.values_mut().sorted().zip(sharers) {
        let kept = (*size).min(room / sharers);
        (*size, room) = (*size - kept, room - kept);
    }
    sizes
}

/// Without what only a live instance can use and may hold a password, and with no secret.
fn state(state: &Snapshot, secrets: &Secrets) -> Result<Vec<u8>> {
    let Snapshot { instance, resources, .. } = state.clone();
    let mut state = Snapshot { instance, resources, ..Snapshot::default() };
    Arc::make_mut(&mut state.instance).kubeconfig = None;
    let names = state.resources.iter().map(|resource| resource.name.clone()).collect();
    let mut runs = ResourceStatus::HISTORY;
    loop {
        let mut value = serde_json::from_slice(&serde_json::to_vec(&state)?)?;
        scrub(&mut value, secrets, &names);
        let line = serde_json::to_vec(&value)?;
        if line.len() < STATE_LIMIT {
            return Ok(line);
        }
        ensure!(runs > 1, "there are too many resources for a snapshot");
        runs /= 2;
        for resource in state.resources.iter_mut().map(Arc::make_mut) {
            resource.runs = Arc::new(resource.runs.iter().tail(runs).cloned().collect());
        }
    }
}

/// A secret such as `postgres` or `Ready` must not change a name, a variant or a time.
fn scrub(value: &mut Value, secrets: &Secrets, names: &HashSet<Name>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| scrub(it, secrets, names)),
        Value::Object(fields) => fields.values_mut().for_each(|it| scrub(it, secrets, names)),
        Value::String(text) => {
            let is_variant = text.starts_with(char::is_uppercase)
                && text.bytes().all(|byte| byte.is_ascii_alphabetic());
            if !(is_variant || names.contains(text.as_str()) || text.parse::<Timestamp>().is_ok()) {
                *text = secrets.scrub_text(text);
            }
        }
        _ => {}
    }
}
