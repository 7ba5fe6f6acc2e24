//! Keeps the starts that have ended within their limits. It spares all that is being written or read.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use itertools::Itertools;

use super::{Fate, Start, folders, parse_name};
use crate::{
    logs::{appender::Cap, segments::Segments},
    support::dirs::sweep,
};

/// For one history, the running start included.
pub const STARTS: usize = 5;
/// For all histories together.
const ENDED_STARTS: usize = 100;
const UNWRITTEN_FOR: Duration = Duration::from_hours(14 * 24);
/// However much other projects have logged since, a start keeps this many segments.
const SAFE_SEGMENTS: u64 = 2;

#[derive(Clone, Copy, Default)]
struct Used {
    starts: usize,
    bytes: u64,
}

impl Used {
    fn add(&mut self, bytes: u64) {
        *self = Self { starts: self.starts + 1, bytes: self.bytes + bytes };
    }
}

/// What is left undone, as when kilter ends first, is done at the next start.
pub fn in_background(root: PathBuf, cap: Cap) {
    let _ = std::thread::Builder::new().spawn(move || tidy(&root, cap));
}

/// The `cap` holds for each history, and for the ended starts of all. The newest get the room first.
pub(super) fn tidy(root: &Path, cap: Cap) {
    let start_or_stray = |dir: PathBuf| {
        let start = Start::in_folder(dir.clone());
        if start.is_none() {
            let _ = sweep::remove_if_abandoned(&dir);
        }
        start.map(|start| (start.fate() != Fate::Running, start))
    };
    let starts = folders(root, "").into_iter().filter_map(start_or_stray);
    let starts = starts.sorted_by_key(|(has_ended, it)| (*has_ended, Reverse(it.at))).collect_vec();
    let (segment, most) = (cap.segment_bytes as u64, (cap.segment_bytes * cap.segments) as u64);
    let (mut histories, mut ended) = (HashMap::<_, Used>::new(), Used::default());
    for (has_ended, Start { dir, .. }) in &starts {
        let history = histories.entry(parse_name(dir).map(|it| it.0)).or_default();
        if !has_ended {
            history.add(Segments::new(dir.clone(), ()).on_disk().values().sum());
            continue;
        }
        let shared = most.saturating_sub(ended.bytes).max(SAFE_SEGMENTS * segment);
        let has_place = history.starts < STARTS && ended.starts < ENDED_STARTS && !is_old(dir);
        let room = if has_place { most.saturating_sub(history.bytes).min(shared) } else { 0 };
        if let Ok(Some(bytes)) = shrink(dir, room) {
            history.add(bytes);
            ended.add(bytes);
        }
    }
}

fn is_old(dir: &Path) -> bool {
    let files = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut ages = files.filter_map(|file| file.metadata().ok()?.modified().ok());
    ages.all(|written| written.elapsed().is_ok_and(|age| age > UNWRITTEN_FOR))
}

/// Removes the oldest segments until the rest fit. Returns their size, or `None` if the folder is gone.
fn shrink(dir: &Path, room: u64) -> io::Result<Option<u64>> {
    let segments = Segments::new(dir.to_owned(), ());
    let mut sizes = segments.on_disk();
    let mut bytes = sizes.values().sum();
    let folder = File::open(dir)?;
    if bytes < room || folder.try_lock().is_err() {
        return Ok(Some(bytes));
    }
    while bytes > room
        && let Some((oldest, size)) = sizes.pop_first()
    {
        segments.remove(oldest);
        bytes -= size;
    }
    if sizes.is_empty() { fs::remove_dir_all(dir).map(|()| None) } else { Ok(Some(bytes)) }
}
