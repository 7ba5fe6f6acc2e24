//! The one thread that writes a store's files, so that a slow disk holds up no task.
//!
//! Writes come in from any thread and are appended in the order sent. The `grown` signal goes out
//! after each batch.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use aho_corasick::AhoCorasick;
use jiff::SignedDuration;
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::watch,
    task::block_in_place,
};

use super::{IndexRecord, Kind, appender::Appender, lines::PIECE, record::ResourceKey};
use crate::{model::Name, support::diagnostics::crash};

/// The output of processes waits once this many bytes have yet to be written.
const BACKLOG_LIMIT: usize = 1 << 20;
/// The most writes between two signals to readers.
const BATCH: usize = 64;
/// Output that comes this close together may share a record, and so its time.
const SAME_MOMENT: SignedDuration = SignedDuration::from_millis(5);
/// A wait this long is for a slow disk, and worth moving a thread's other tasks to another thread.
const BRIEF_WAIT: Duration = Duration::from_millis(5);
/// A line that is unended after this many bytes of whole ones is most likely the edge of a buffer.
const FULL_BUFFER: usize = 2 << 10;
/// How long such a line waits for its end, which saves three of a flood's five writes.
const EDGE_WAIT: Duration = Duration::from_millis(20);

pub enum Write {
    /// Whole lines, which replace their stream's draft.
    Lines(IndexRecord, Name, String),
    HideDraft {
        stream: u32,
    },
    /// The resource's later lines belong to the run of this number.
    StartRun(ResourceKey, u32),
    /// Overwrites what this finds in the resource's current run.
    Erase(ResourceKey, AhoCorasick),
    /// The sender is dropped once every earlier write is done.
    Flush(mpsc::Sender<()>),
    /// Ends the `grown` signal.
    Close,
}

impl Write {
    fn size(&self) -> usize {
        size_of::<Self>() + if let Self::Lines(_, _, text) = self { text.len() } else { 0 }
    }
}

/// Dropping it waits for the thread to finish, which may then remove a temporary folder.
pub struct Writer {
    thread: Option<(mpsc::Sender<Write>, JoinHandle<()>)>,
    /// The size of all writes that have been sent and are not done.
    backlog: Arc<AtomicUsize>,
}

impl Writer {
    pub fn start(appender: Appender, grown: watch::Sender<()>) -> io::Result<Self> {
        let ((sender, writes), backlog) = (mpsc::channel(), Arc::<AtomicUsize>::default());
        let shared = backlog.clone();
        let work = crash::vital_thread(move || write_all(&writes, appender, grown, &shared));
        let thread = thread::Builder::new().name("logs".into()).spawn(work)?;
        Ok(Self { thread: Some((sender, thread)), backlog })
    }

    /// Never waits.
    pub fn send(&self, write: Write) {
        self.backlog.fetch_add(write.size(), Ordering::SeqCst);
        // It fails only after a panic of the thread, which ends kilter.
        let _ = self.thread.as_ref().map(|(sender, _)| sender.send(write));
    }

    /// Keeps a process that prints faster than the disk writes from filling the memory.
    pub fn wait_for_room(&self) {
        if self.backlog.load(Ordering::SeqCst) > BACKLOG_LIMIT {
            self.flush();
        }
    }

    /// Blocks until readers can see every earlier write.
    pub fn flush(&self) {
        if self.backlog.load(Ordering::SeqCst) == 0 {
            return;
        }
        let (done, flushed) = mpsc::channel();
        self.send(Write::Flush(done));
        if flushed.recv_timeout(BRIEF_WAIT) == Err(mpsc::RecvTimeoutError::Timeout) {
            let wait = || _ = flushed.recv();
            match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
                Ok(RuntimeFlavor::MultiThread) => block_in_place(wait),
                _ => wait(),
            }
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

fn write_all(
    writes: &mpsc::Receiver<Write>,
    mut appender: Appender,
    grown: watch::Sender<()>,
    backlog: &AtomicUsize,
) {
    let (mut grown, mut batches) = (Some(grown), Batches { writes, flooding: None, edge: None });
    while let Some(batch) = batches.next() {
        for (write, size) in merged(batch) {
            match write {
                Write::Lines(record, name, text) => appender.append(record, &name, &text),
                Write::HideDraft { stream } => appender.hide_draft(stream),
                Write::StartRun(resource, number) => appender.start_run(resource, number),
                Write::Erase(resource, finder) => appender.erase(resource, &finder),
                Write::Flush(done) => drop(done),
                Write::Close => drop(grown.take().inspect(|grown| grown.send_replace(()))),
            }
            backlog.fetch_sub(size, Ordering::SeqCst);
        }
        grown.iter().for_each(|grown| grown.send_replace(()));
    }
}

struct Batches<'a> {
    writes: &'a mpsc::Receiver<Write>,
    /// The stream whose lines came last, if they were a full buffer.
    flooding: Option<u32>,
    /// Its draft, while that waits for its end.
    edge: Option<Write>,
}

impl Batches<'_> {
    /// Waits for writes. `None` once no more can come.
    fn next(&mut self) -> Option<Vec<Write>> {
        let mut batch = Vec::new();
        while batch.is_empty() {
            let first = match self.edge {
                Some(_) => self.writes.recv_timeout(EDGE_WAIT).ok(),
                None => Some(self.writes.recv().ok()?),
            };
            batch.extend(self.edge.take());
            for write in first.into_iter().chain(self.writes.try_iter()).take(BATCH) {
                batch.extend(self.edge.take());
                match (self.flooding.take(), &write) {
                    (Some(stream), Write::Lines(it, ..))
                        if it.kind == Kind::Draft && it.stream == stream =>
                    {
                        self.edge = Some(write);
                        continue;
                    }
                    (_, Write::Lines(it, _, text)) if text.len() > FULL_BUFFER => {
                        self.flooding = Some(it.stream);
                    }
                    _ => {}
                }
                batch.push(write);
            }
        }
        Some(batch)
    }
}

/// A flood comes in small reads, each of whole lines and then a draft. This leaves out the drafts
/// that are replaced at once, and joins the lines around them. Each write comes with the size of all
/// that it stands for.
fn merged(batch: Vec<Write>) -> Vec<(Write, usize)> {
    let mut writes: Vec<(Write, usize)> = Vec::new();
    for write in batch {
        let mut size = write.size();
        if let Write::Lines(record, _, text) = &write
            && let Some((_, draft_size)) = writes.pop_if(|(last, _)| {
                matches!(last, Write::Lines(it, ..) if it.kind == Kind::Draft && it.stream == record.stream)
            })
        {
            size += draft_size;
            if let Some((Write::Lines(earlier, _, lines), total)) = writes.last_mut()
                && (earlier.kind, record.kind) == (Kind::Text, Kind::Text)
                && earlier.stream == record.stream
                && record.time.duration_since(earlier.time).abs() < SAME_MOMENT
                && lines.len() + text.len() <= PIECE
            {
                lines.push_str(text);
                *total += size;
                continue;
            }
        }
        writes.push((write, size));
    }
    writes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_streams_own_lines_are_joined_and_its_last_draft_stays() {
        let write = |(stream, kind, text): (u32, Kind, &str)| {
            Write::Lines(
                IndexRecord { stream, kind, ..Default::default() },
                "a".into(),
                text.into(),
            )
        };
        let (text, draft) = (Kind::Text, Kind::Draft);
        let batch = [
            (1, text, "a\n"),
            (1, draft, "b"),
            (1, text, "bc\n"),
            (1, draft, "d"),
            (2, text, "e\n"),
        ];
        let batch = Vec::from(batch.map(write));
        let size: usize = batch.iter().map(Write::size).sum();
        let merged = merged(batch);
        let texts = merged.iter().map(|(write, _)| match write {
            Write::Lines(_, _, text) => text.as_str(),
            _ => "",
        });
        assert_eq!(Vec::from_iter(texts), ["a\nbc\n", "d", "e\n"]);
        assert_eq!(merged.iter().map(|(_, size)| size).sum::<usize>(), size);
    }
}
