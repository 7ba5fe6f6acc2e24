//! The `logs` tool: one page of the log, counted from its end.

use anyhow::{Result, anyhow, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    ci::cut,
    handle::Handle,
    logs::{Direction, Kind, Pattern, Position, Select},
};

const DEFAULT_LINES: usize = 100;
const MOST_BYTES: usize = 24 << 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Logs {
    /// Only the lines of these resources.
    #[serde(default)]
    names: Vec<String>,
    /// Only lines that hold this text. Case matters only if it has a capital.
    search: Option<String>,
    /// Take `search` as a regular expression.
    #[serde(default)]
    regex: bool,
    /// Only this run of the one named resource, and what that run left running. -1 is its latest.
    run: Option<i64>,
    /// How many lines, at most. The default is 100.
    tail: Option<usize>,
    /// Leave out this many of the newest lines, to read further back.
    #[serde(default)]
    skip: usize,
}

impl Logs {
    /// It blocks.
    pub fn read(&self, handle: &Handle) -> Result<String> {
        let (snapshot, logs) = (handle.snapshot(), &handle.logs);
        // A removed resource still has its log.
        for name in self.names.iter().filter(|name| !logs.has_lines_of(name)) {
            snapshot.find(name).map_err(|why| anyhow!(why))?;
        }
        let run = match (self.run, &self.names[..]) {
            (None, _) => None,
            (Some(-1), [name]) => {
                let latest = snapshot.resource(name).and_then(|resource| resource.runs.last());
                Some(latest.map_or(0, |run| run.number.into()))
            }
            (Some(number), [_]) => Some(number),
            (Some(_), _) => bail!("`run` needs exactly one resource in `names`"),
        };
        let pattern = self.search.as_ref().map(|text| Pattern::search(text, self.regex));
        let pattern = pattern.transpose().map_err(|why| anyhow!("bad `search`: {why}"))?;
        let matches = |text: &[u8]| pattern.as_ref().is_none_or(|it| it.regex.is_match(text));
        let select = Select {
            resources: self.names.iter().map(|name| name.as_str().into()).collect(),
            kinds: &[Kind::Text, Kind::Piece, Kind::Draft, Kind::RunStarted, Kind::RunEnded],
            ..Select::default()
        };
        let chunks = (logs.chunks(&select, Position::START..logs.end(), Direction::Backward))
            .filter(|chunk| run.is_none_or(|run| run == i64::from(chunk.record.run)))
            .filter(|chunk| matches(&chunk.unstyled(&chunk.text)));

        let (mut page, mut bytes, mut to_skip) = (Vec::new(), 0, self.skip);
        'reading: for chunk in chunks {
            for line in
                chunk.lines().rev().map(|(_, line)| chunk.unstyled(line)).filter(|it| matches(it))
            {
                if let Some(fewer) = to_skip.checked_sub(1) {
                    to_skip = fewer;
                    continue;
                }
                if page.len() >= self.tail.unwrap_or(DEFAULT_LINES) || bytes > MOST_BYTES {
                    let skip = self.skip + page.len();
                    page.push(format!(
                        "[There are earlier lines: call again with skip={skip}, or search.]"
                    ));
                    break 'reading;
                }
                let line = cut(&String::from_utf8_lossy(&line));
                let line = if self.names.len() == 1 {
                    line
                } else {
                    format!("{} │ {line}", cut(chunk.name()))
                };
                bytes += line.len() + 1;
                page.push(line);
            }
        }
        page.reverse();
        Ok(if page.is_empty() { "[No lines match.]".into() } else { page.join("\n") })
    }
}
