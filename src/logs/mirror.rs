//! Reading a store from another process.
//!
//! Its files are read in place. What is in no file, as on a full disk, the store's process sends
//! through a [`Feed`] to the reader's [`Mirror`].

use std::{
    collections::BTreeMap,
    ops::Range,
    path::PathBuf,
    sync::{Arc, Weak},
};

use anyhow::{Result, ensure};
use base64::prelude::*;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{
    IndexRecord, Kind, Reader,
    appender::Cap,
    segments::{Blob, Segment, Segments},
    store::VERSION,
};
use crate::support::dirs::sweep;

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

/// How much of one segment the mirror has.
#[derive(Default)]
struct Sent {
    text_len: usize,
    records: u32,
    /// The records that may yet be replaced.
    drafts: Vec<u32>,
}

impl Feed {
    pub fn new(reader: Reader) -> Self {
        Self { reader, sent: BTreeMap::new() }
    }

    /// All that has not been sent, a segment at a time.
    pub fn catch_up(&mut self) -> impl Iterator<Item = Growth> {
        self.reader.flush();
        let (segments, unfiled) = self.reader.segments.unfiled();
        self.sent.retain(|number, _| unfiled.contains_key(number));
        let rest = |(number, segment): (u32, Arc<Segment>)| {
            self.sent.entry(number).or_default().rest(number, &segment)
        };
        unfiled.into_iter().filter_map(rest).chain([Growth::Reached(segments)])
    }
}

impl Sent {
    fn rest(&mut self, number: u32, segment: &Segment) -> Option<Growth> {
        // In this order, since a record is written after its text.
        let (records, text_len) = (segment.records(), segment.text.len());
        let index = segment.index.read(index_bytes(self.records..records))?;
        let text = segment.text.read(self.text_len..text_len)?;
        let is_replaced = |draft: &mut u32| {
            let record = segment.index.read(index_bytes(*draft..*draft + 1));
            record.is_some_and(|record| record[0] == Kind::Replaced as u8)
        };
        let replaced: Vec<_> = self.drafts.extract_if(.., is_replaced).collect();
        let kinds = (self.records..).zip(index.iter().step_by(IndexRecord::SIZE));
        self.drafts.extend(kinds.filter(|(_, kind)| **kind == Kind::Draft as u8).map(|(at, _)| at));
        (self.records, self.text_len) = (records, text_len);
        let [text, index] = [text, index].map(|bytes| BASE64_STANDARD.encode(bytes));
        let is_news = !(text.is_empty() && index.is_empty() && replaced.is_empty());
        is_news.then_some(Growth::Unfiled { segment: number, text, index, replaced })
    }
}

fn index_bytes(records: Range<u32>) -> Range<usize> {
    records.start as usize * IndexRecord::SIZE..records.end as usize * IndexRecord::SIZE
}

/// Another process's store, as this process reads it. Dropping it ends its followers.
pub struct Mirror {
    segments: Arc<Segments>,
    grown: watch::Sender<()>,
}

impl Mirror {
    pub fn open(dir: PathBuf) -> Result<Self> {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        ensure!(name.starts_with(VERSION), "another version of kilter writes these logs");
        // An instance that could not make its folder still runs.
        let claim = sweep::claim(&dir).ok();
        Ok(Self { segments: Segments::new(dir, claim), grown: watch::Sender::new(()) })
    }

    pub fn reader(&self) -> Reader {
        Reader {
            segments: self.segments.clone(),
            grown: self.grown.subscribe(),
            writer: Weak::new(),
            secrets: Arc::default(),
        }
    }

    pub fn apply(&self, growth: Growth) -> Result<()> {
        match growth {
            Growth::Unfiled { segment, text, index, replaced } => {
                let segment = self.segments.copy_of(segment, Cap::MEMORY.segments);
                let append = |blob: &Blob, bytes| {
                    anyhow::Ok(blob.write(blob.len(), &BASE64_STANDARD.decode(bytes)?)?)
                };
                replaced.into_iter().for_each(|draft| segment.hide_draft(draft));
                append(&segment.text, text)?;
                append(&segment.index, index)?;
            }
            Growth::Reached(segments) => {
                self.segments.reach(segments);
                self.grown.send_replace(());
            }
        }
        Ok(())
    }
}
