//! The lines of the log that explain a resource's failure.

use std::path::{Path, PathBuf};

use crate::{
    logs::{Chunk, Direction, Kind, Position, Reader, Select, Source, location, may_be_error},
    model::{ResourceStatus, ResourceType, Verdict},
};

/// At most `most` lines of the run that failed, or of what crashed since the last run. Compilers put
/// the cause first and tracebacks put it last, so a longer output keeps its first error and its end.
pub fn excerpt(logs: &Reader, resource: &ResourceStatus, most: usize) -> Vec<String> {
    let is_update = matches!(resource.verdict(), Verdict::UpdateFailed(..));
    // Until the run ends, it is the old server that prints.
    let is_new_server = !is_update && matches!(resource.kind, ResourceType::Local { .. });
    let since = resource
        .runs
        .last()
        .map(|run| run.end.as_ref().filter(|_| is_new_server).map_or(run.started, |end| end.at));
    let select = Select {
        resources: vec![resource.name.clone()],
        source: Some(if is_update { Source::Build } else { Source::Runtime }),
        since,
        kinds: &[Kind::Text, Kind::Piece],
    };
    logs.flush();
    let end = logs.end();
    // A pod that this run has replaced goes on printing for a while.
    let pods = &resource.workload.pods;
    let is_current = |chunk: &Chunk| match chunk.replica().split_once('/') {
        Some((pod, _)) => pods.is_empty() || pods.iter().any(|it| it.name == pod),
        None => true,
    };
    let chunks = |range, direction| logs.chunks(&select, range, direction).filter(is_current);
    let lines = |range, direction: Direction| {
        chunks(range, direction).flat_map(move |chunk| lines_of(&chunk, direction))
    };
    let mut last: Vec<_> = lines(Position::START..end, Direction::Backward).take(most).collect();
    last.reverse();
    let Some(&(start, _)) = last.first() else { return Vec::new() };
    let mut earlier = chunks(Position::START..start, Direction::Forward);
    let first_error = earlier.find_map(|chunk| {
        chunk.lines().find(|(_, line)| may_be_error(&chunk.unstyled(line))).map(|(at, _)| at)
    });
    let Some(first_error) = first_error else { return last.into_iter().map(|it| it.1).collect() };
    let ending = last.split_off(last.len() - last.len().min(most / 3 + 1));
    let opening = lines(first_error..ending[0].0, Direction::Forward).take(most - ending.len());
    let gap = (Position::START, "[…]".to_owned());
    opening.chain([gap]).chain(ending).map(|(_, line)| line).collect()
}

/// Each `file:line` that exists and that an excerpt names.
pub fn locations(
    lines: &[String],
    resource: &ResourceStatus,
    project: &Path,
) -> Vec<(PathBuf, u32)> {
    // A command's own text may name a file and a line, and is no cause.
    let output = lines.iter().filter(|line| !line.starts_with("Running cmd: "));
    output.flat_map(|line| location::find_all(line, [&resource.dir, project])).collect()
}

fn lines_of(chunk: &Chunk, direction: Direction) -> Vec<(Position, String)> {
    let text = |line| String::from_utf8_lossy(&chunk.unstyled(line)).into_owned();
    let mut lines = chunk.lines().map(|(at, line)| (at, text(line)));
    std::iter::from_fn(|| direction.next(&mut lines)).collect()
}
