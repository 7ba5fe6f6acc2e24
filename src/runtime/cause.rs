//! Why a command failed, in its own words. Its message comes in, and goes out with the line of its
//! output that says most in front. The line comes from the log, so it holds no secret.

use super::shared::Shared;
use crate::{
    engine::Job,
    logs::{Direction, Kind, Position, Reader, Select, Source, error_line},
    model::Name,
};

/// How far back to look. A compiler's first error may be far up, but what a server said long before
/// it ended is not why it did.
const BUILD_LINES: usize = 200;
const SERVER_LINES: usize = 20;

/// Whether the message says only that a command failed: here, in a Dockerfile or in a container.
pub fn is_missing(message: &str) -> bool {
    ["\" failed: ", "exit code", "non-zero code"].iter().any(|words| message.contains(words))
}

pub async fn put_first(shared: &Shared, job: &Job, source: Source, message: String) -> String {
    let (logs, name) = (shared.workspace.store.reader(), job.log());
    let last = tokio::task::spawn_blocking(move || last_lines(&logs, name, source)).await;
    let last = last.unwrap_or_default();
    match error_line(last.iter().rev().map(|line| line.trim_start_matches([' ', '→']))) {
        Some(cause) if !message.contains(cause) => format!("{cause} ({message})"),
        _ => message,
    }
}

/// Of the latest command, the newest first.
fn last_lines(logs: &Reader, name: Name, source: Source) -> Vec<String> {
    logs.flush();
    let resources = vec![name];
    let select = Select { resources, kinds: &[Kind::Text, Kind::RunStarted], ..Select::default() };
    let chunks = logs.chunks(&select, Position::START..logs.end(), Direction::Backward);
    let own = chunks
        .take_while(|it| it.record.kind == Kind::Text)
        .filter(|it| it.record.source == source);
    let lines = own.flat_map(|chunk| {
        let text = |(_, line)| String::from_utf8_lossy(&chunk.unstyled(line)).into_owned();
        chunk.lines().rev().take(BUILD_LINES).map(text).collect::<Vec<_>>()
    });
    let most = if source == Source::Build { BUILD_LINES } else { SERVER_LINES };
    lines.take_while(|it| !it.starts_with("Running cmd: ")).take(most).collect()
}
