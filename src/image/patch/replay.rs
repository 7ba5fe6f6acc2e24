//! Plays the last steps of a Dockerfile with the files of the full build and with those of now. What
//! comes out is the layer that turns the first result into the second.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{
    copy,
    sources::Changes,
    survey::{Survey, SurveyedStep},
    tree::{self, Kind, Node, Tree, View},
};
use crate::formats::dockerfile::{Action, Step};

/// The builder looks up the names in `USER` and `--chown` here.
const ACCOUNTS: [&str; 2] = ["etc/passwd", "etc/group"];

pub fn changed_layer(steps: &[Step], survey: &Survey, then: &Tree, now: &Tree) -> Result<Tree> {
    ensure!(steps.len() == survey.steps.len(), "the record of its last build is damaged");
    let changes = Changes::between(then, now);
    let mut views = [View::new(&survey.under), View::new(&survey.under)];
    for (step, surveyed) in steps.iter().zip(&survey.steps) {
        if !surveyed.is_understood {
            changes.check_unread_by(step)?;
        }
        play(step, surveyed, &mut views, [then, now])
            .map_err(|why| anyhow!("line {} {why}", step.line))?;
    }
    difference(&views)
}

fn play(
    step: &Step,
    surveyed: &SurveyedStep,
    views: &mut [View; 2],
    files: [&Tree; 2],
) -> Result<()> {
    let dest = check_ground(step, surveyed, views)?;
    let Some(copying) = step.plain_copy().filter(|_| surveyed.is_understood) else {
        views.iter_mut().for_each(|view| view.own.extend(surveyed.layer.clone()));
        return Ok(());
    };
    let place = |side: usize| copy::placed(copying, &step.reads, files[side], &views[side], &dest);
    let placed = [place(0)?, place(1)?];
    // Whether anything matches decides whether the destination is made.
    ensure!(
        placed[0].is_some() == placed[1].is_some(),
        "has a wildcard that begins or ceases to match"
    );
    for (view, placed) in views.iter_mut().zip(placed.map(Option::unwrap_or_default)) {
        let knows_owner = !copying.has_owner || surveyed.sample.is_some();
        let copies_nothing = || placed.iter().all(|(_, node)| node.is(Kind::Other));
        ensure!(knows_owner || copies_nothing(), "has a --chown that no file has had yet");
        view.own.extend(surveyed.layer.clone());
        copy::put(view, placed, surveyed.owner())?;
    }
    Ok(())
}

/// Fails unless all that the step's real layer depends on is as it was. Returns its destination.
fn check_ground(step: &Step, surveyed: &SurveyedStep, [old, new]: &[View; 2]) -> Result<String> {
    let is_same = |path: &str| tree::are_same(old.get(path), new.get(path));
    // Whatever a step does to one file, it does to any other in its place.
    let is_harmless =
        |path: &str| is_same(path) || (old.has(Kind::File, path) && new.has(Kind::File, path));

    let dest = copy::destination(old, &surveyed.dest, false)?;
    let new_dest = copy::destination(new, &surveyed.dest, false)?;
    ensure!(dest == new_dest, "reaches {} through a link that has changed", surveyed.dest);
    if let Some(path) = tree::way_to(&dest).find(|path| !is_harmless(path)) {
        bail!("passes through /{path}, which an earlier line has changed");
    }
    let (has_owner, writes_inside) = match &step.action {
        Action::Copy(copying) => (copying.has_owner, !surveyed.is_understood),
        // A `WORKDIR` whose folder is unknown has the root in its place.
        Action::Workdir | Action::Run => (true, dest.is_empty()),
    };
    for file in ACCOUNTS.into_iter().filter(|_| has_owner) {
        let path = old.resolve(file).filter(|path| new.resolve(file).as_ref() == Some(path));
        ensure!(
            path.is_some_and(|path| is_same(&path)),
            "looks up users in /{file}, which has changed"
        );
    }
    // A layer leaves out a file that was already there, so it shows only some of what was written.
    let is_covered = |path: &str| is_harmless(path) && surveyed.layer.contains_key(path);
    let is_in_the_way = |path: &&str| tree::is_within(path, &dest) && !is_covered(path);
    if writes_inside && let Some(path) = old.differences(new).find(is_in_the_way) {
        bail!("is no plain COPY, and may write to /{path}");
    }
    Ok(dest)
}

fn difference([old, new]: &[View; 2]) -> Result<Tree> {
    let mut layer = Tree::new();
    for path in old.differences(new) {
        let (folder, name) = tree::split(path);
        // A folder that goes takes its contents along.
        if !new.has(Kind::Folder, folder) {
            continue;
        }
        let is_there = new.get(path).is_some();
        if !is_there {
            layer.insert(tree::join(folder, &[tree::WHITEOUT, name].concat()), Node::default());
        }
        for path in tree::way_to(if is_there { path } else { folder }) {
            if layer.contains_key(path) {
                break;
            }
            let node = new.get(path).context("the record of its last build is damaged")?;
            let is_at_hand =
                node.is(Kind::Folder) || node.is(Kind::Link) || !node.source.is_empty();
            ensure!(is_at_hand, "a deletion uncovers the older /{path}");
            ensure!(!node.is_odd, "/{path} has attributes that a patch would lose");
            layer.insert(path.into(), node.clone());
        }
    }
    Ok(layer)
}
