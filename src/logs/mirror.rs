//! Reading a store from another process.
//!
//! Its files are read in place. What is in no file, as on a full disk, the store's process sends
//! through a [`Feed`] to the reader's [`Mirror`].

use std::{collections::BTreeMap, ops::Range, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use base64::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    Entry, Kind, Reader,
    journal::Cap,
    shelf::{Blob, Segment, Shelf},
    store::VERSION,
};
use crate::dirs::sweep;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Growth {
    /// More of a segment that is in no file. The bytes are in base64.
    Unfiled { segment: u32, text: String, index: String, replaced: Vec<u32> },
    /// This many segments may be read. A later file may follow lines that are still to be sent.
    Reached(u32),
}

pub struct Feed {
    reader: Reader,
    sent: BTreeMap<u32, Sent>,
}

/// How much of one segment.
#[derive(Default)]
struct Sent {
    text_len: usize,
    entries: u32,
    /// The entries that may yet be replaced.
    drafts: Vec<u32>,
}

impl Feed {
    pub fn new(reader: Reader) -> Self {
        Self { reader, sent: BTreeMap::new() }
    }

    /// All that has not been sent, a segment at a time.
    pub fn catch_up(&mut self) -> impl Iterator<Item = Growth> {
        let (segments, unfiled) = self.reader.shelf.unfiled();
        self.sent.retain(|number, _| unfiled.contains_key(number));
        let rest = |(number, segment): (u32, Arc<Segment>)| {
            self.sent.entry(number).or_default().rest(number, &segment)
        };
        unfiled.into_iter().filter_map(rest).chain([Growth::Reached(segments)])
    }
}

impl Sent {
    fn rest(&mut self, number: u32, segment: &Segment) -> Option<Growth> {
        // In this order, since an entry is written after its text.
        let (entries, text_len) = (segment.entries(), segment.text.len());
        let index = segment.index.read(place(self.entries..entries))?;
        let text = segment.text.read(self.text_len..text_len)?;
        let is_replaced = |draft: &mut u32| {
            let entry = segment.index.read(place(*draft..*draft + 1));
            entry.is_some_and(|entry| entry[0] == Kind::Replaced as u8)
        };
        let replaced: Vec<_> = self.drafts.extract_if(.., is_replaced).collect();
        let kinds = (self.entries..).zip(index.iter().step_by(Entry::SIZE));
        self.drafts.extend(kinds.filter(|(_, kind)| **kind == Kind::Draft as u8).map(|(at, _)| at));
        (self.entries, self.text_len) = (entries, text_len);
        let [text, index] = [text, index].map(|bytes| BASE64_STANDARD.encode(bytes));
        let is_news = !(text.is_empty() && index.is_empty() && replaced.is_empty());
        is_news.then_some(Growth::Unfiled { segment: number, text, index, replaced })
    }
}

fn place(entries: Range<u32>) -> Range<usize> {
    entries.start as usize * Entry::SIZE..entries.end as usize * Entry::SIZE
}

/// Dropping it ends its followers.
pub struct Mirror {
    shelf: Arc<Shelf>,
    grown: watch::Sender<()>,
}

impl Mirror {
    pub fn open(dir: PathBuf) -> Result<Self> {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        ensure!(name.starts_with(VERSION), "another version of kilter writes these logs");
        // An instance that could not make its folder still runs.
        let claim = sweep::claim(&dir).ok();
        Ok(Self { shelf: Shelf::new(dir, claim), grown: watch::Sender::new(()) })
    }

    pub fn reader(&self) -> Reader {
        Reader { shelf: self.shelf.clone(), grown: self.grown.subscribe() }
    }

    pub fn apply(&self, growth: Growth) -> Result<()> {
        match growth {
            Growth::Unfiled { segment, text, index, replaced } => {
                let segment = self.shelf.copy_of(segment, Cap::MEMORY.segments);
                let append = |blob: &Blob, bytes| {
                    anyhow::Ok(blob.write(blob.len(), &BASE64_STANDARD.decode(bytes)?)?)
                };
                replaced.into_iter().for_each(|draft| segment.replace(draft));
                append(&segment.text, text)?;
                append(&segment.index, index)?;
            }
            Growth::Reached(segments) => {
                self.shelf.reach(segments);
                self.grown.send_replace(());
            }
        }
        Ok(())
    }
}
