//! A full build's layers, matched with the steps at the end of its Dockerfile.
//!
//! A step counts as understood only if [`copy`] predicts exactly the layer that the builder made of
//! it. Any other is kept as that layer.

use anyhow::{Context, Result, ensure};
use prost::Message;
use serde_json::Value;

use super::{
    copy,
    saved::{Outline, SavedImage},
    tree::{self, Kind, Node, Tree, View},
};
use crate::formats::dockerfile::{Action, Step};

#[derive(Message)]
pub struct Survey {
    #[prost(message, required, tag = 1)]
    pub image: Outline,
    /// The image before the steps, as far as they can touch it.
    #[prost(btree_map = "string, message", tag = 2)]
    pub under: Tree,
    #[prost(message, repeated, tag = 3)]
    pub steps: Vec<SurveyedStep>,
}

#[derive(Message)]
pub struct SurveyedStep {
    /// The absolute destination, before links are followed. It is the root if it is unknown.
    #[prost(string, tag = 1)]
    pub dest: String,
    #[prost(bool, tag = 2)]
    pub is_understood: bool,
    /// Of a step that is understood, only the folders on the way to its destination.
    #[prost(btree_map = "string, message", tag = 3)]
    pub layer: Tree,
    /// Something that it copied, which shows what its `--chown` stands for.
    #[prost(message, optional, tag = 4)]
    pub sample: Option<Node>,
}

/// What the image's history says about a step.
struct Entry<'a> {
    layer: Option<usize>,
    /// The folder that the step works in, or that it makes.
    workdir: Option<&'a str>,
}

impl Survey {
    pub fn new(saved: Result<SavedImage>, steps: &[Step], files: &Tree) -> Result<Self> {
        let saved = saved?;
        let config: Value = serde_json::from_slice(&saved.outline.config)?;
        ensure!(config["os"] == "linux", "only images for Linux are patched");
        let entries = entries(&config, steps, saved.layers.len())
            .context("the image's history does not match the Dockerfile")?;
        let lower = saved.layers.len() - entries.iter().filter(|it| it.layer.is_some()).count();
        saved.keep_lists(lower);
        let mut under = Tree::new();
        saved.layers[..lower].iter().for_each(|layer| tree::stack(&mut under, layer));

        let (mut view, nothing) = (View::new(&under), Tree::new());
        let (mut surveyed, mut dests) = (Vec::new(), Vec::new());
        for (step, entry) in steps.iter().zip(entries) {
            let layer = entry.layer.map_or(&nothing, |index| &saved.layers[index]);
            let only_adds = |(path, node): (&String, &Node)| {
                let (folder, name) = tree::split(path);
                !name.starts_with(tree::WHITEOUT)
                    && (folder.is_empty() || layer.contains_key(folder))
                    && (node.is(Kind::Folder) || !view.has(Kind::Folder, path))
            };
            ensure!(layer.iter().all(only_adds), "line {} replaces a folder", step.line);
            let (dest, step) = SurveyedStep::new(step, entry.workdir, layer, &view, files);
            view.own.extend(layer.clone());
            dests.push(dest);
            surveyed.push(step);
        }
        let is_touched = |path: &str| {
            dests.iter().any(|dest| tree::is_within(path, dest) || tree::is_within(dest, path))
        };
        under.retain(|path, node| node.is(Kind::Link) || is_touched(path));
        Ok(Self { image: saved.outline, under, steps: surveyed })
    }
}

impl SurveyedStep {
    /// Also returns the path that the destination leads to.
    fn new(
        step: &Step,
        workdir: Option<&str>,
        layer: &Tree,
        view: &View,
        files: &Tree,
    ) -> (String, Self) {
        let (written, is_linked) = match &step.action {
            Action::Copy(copying) => (copying.dest.as_deref(), copying.is_linked),
            Action::Workdir | Action::Run => (Some("."), false),
        };
        let locate = || {
            let written = written?;
            let absolute = if written.starts_with('/') {
                written.into()
            } else {
                format!("/{}/{written}", workdir?)
            };
            let dest = copy::destination(view, &absolute, is_linked).ok()?;
            let is_related =
                |path: &String| tree::is_within(path, &dest) || tree::is_within(&dest, path);
            layer.keys().all(is_related).then_some((absolute, dest))
        };
        let unknown = |dest| Self { dest, layer: layer.clone(), ..Self::default() };
        let Some((absolute, dest)) = locate() else { return (String::new(), unknown("/".into())) };
        let step = match Self::understood(step, &dest, layer, view, files) {
            Some(step) => Self { dest: absolute, ..step },
            None => unknown(absolute),
        };
        (dest, step)
    }

    fn understood(
        step: &Step,
        dest: &str,
        layer: &Tree,
        view: &View,
        files: &Tree,
    ) -> Option<Self> {
        let copying = step.plain_copy()?;
        let placed =
            copy::placed(copying, &step.reads, files, view, dest).ok()?.unwrap_or_default();
        let real = |path: &str| layer.get(path).or_else(|| view.get(path));
        let first = placed.iter().find(|(_, node)| !node.is(Kind::Other));
        let sample = first.and_then(|(path, _)| real(path)).filter(|_| copying.has_owner).cloned();
        let folders = tree::way_to(dest).filter_map(|path| layer.get_key_value(path));
        let way = folders.filter(|(_, node)| node.is(Kind::Folder));
        let way = way.map(|(path, node)| (path.clone(), node.clone())).collect();
        let step = Self { dest: String::new(), is_understood: true, layer: way, sample };

        let paths: Vec<_> = placed.iter().map(|(path, _)| path.clone()).collect();
        let mut predicted = view.clone();
        predicted.own.extend(step.layer.clone());
        copy::put(&mut predicted, placed, step.owner()).ok()?;
        // A layer leaves out what was already there, so the two are compared as file systems. Bytes
        // count, since the builder takes two files for one if their sizes and times agree.
        let agree =
            |path: &String| path.is_empty() || tree::are_same(predicted.get(path), real(path));
        paths.iter().chain(layer.keys()).all(agree).then_some(step)
    }

    pub fn owner(&self) -> (u64, u64) {
        self.sample.as_ref().map_or((0, 0), |node| (node.uid, node.gid))
    }
}

/// BuildKit writes one entry of history for each instruction, so the last ones are the steps'.
fn entries<'a>(config: &'a Value, steps: &[Step], layers: usize) -> Option<Vec<Entry<'a>>> {
    let history = config["history"].as_array()?;
    let text = |entry: &'a Value| entry["created_by"].as_str().unwrap_or_default();
    let has_layer = |entry: &Value| entry["empty_layer"] != true;
    let workdir_of = |entry: &'a Value| {
        text(entry).trim_start_matches("/bin/sh -c #(nop) ").strip_prefix("WORKDIR ")
    };
    let (mut entries, mut end, mut layers) = (Vec::new(), history.len(), layers);
    for step in steps.iter().rev() {
        let changes_files = |entry: &'a Value| {
            has_layer(entry)
                || ["COPY ", "ADD ", "WORKDIR "].iter().any(|it| text(entry).starts_with(it))
        };
        end = history[..end].iter().rposition(changes_files)?;
        let keyword = match &step.action {
            Action::Copy(copying) if copying.is_add => "ADD ",
            Action::Copy(_) => "COPY ",
            Action::Workdir => "WORKDIR ",
            Action::Run => return None,
        };
        text(&history[end]).starts_with(keyword).then_some(())?;
        layers = layers.checked_sub(has_layer(&history[end]).into())?;
        let workdir = match history[end + 1..].iter().any(|entry| workdir_of(entry).is_some()) {
            true => {
                history[..=end].iter().rev().find_map(workdir_of).filter(|it| it.starts_with('/'))
            }
            false => Some(config["config"]["WorkingDir"].as_str().unwrap_or_default()),
        };
        entries.push(Entry { layer: has_layer(&history[end]).then_some(layers), workdir });
    }
    entries.reverse();
    Some(entries)
}
