use std::{str::FromStr, time::Duration};

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    name,
    output::{Format, HELP, relaxed, report},
    selection::{Matches, Selection},
};
use crate::{
    cli::flags::Global,
    formats::{go::parse_duration, jsonpath::Template},
    model::Command,
};

/// Wait until API objects meet a condition: `wait --for=condition=Ready uiresource/api`.
///
/// It covers every edit made before it was called, and `Ready` is not met by a server that outlived
/// a failed update. So "edit, wait, test" is safe.
#[derive(Args)]
pub struct Wait {
    #[command(flatten)]
    selection: Selection,
    /// condition=NAME[=VALUE], jsonpath={PATH}[=VALUE], create or delete.
    #[arg(long = "for", value_name = "CONDITION")]
    goal: Goal,
    #[arg(short, long, help = HELP, value_name = "FORMAT")]
    output: Option<Format>,
    /// Every object of the type.
    #[arg(long)]
    all: bool,
    /// 0 looks once; a negative one waits a week.
    #[arg(long, default_value = "30s", value_parser = patience, allow_hyphen_values = true, value_name = "DURATION")]
    timeout: Duration,
}

fn patience(text: &str) -> Result<Duration, String> {
    match text.strip_prefix('-') {
        Some(negative) => parse_duration(negative).map(|_| Duration::from_hours(7 * 24)),
        None => parse_duration(text),
    }
}

#[derive(Clone)]
enum Goal {
    Create,
    Delete,
    Condition { name: String, value: String },
    Path { path: Template, value: Option<String> },
}

impl FromStr for Goal {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, rest) = text.split_once('=').unwrap_or((text, ""));
        Ok(match &*kind.to_lowercase() {
            "create" => Self::Create,
            "delete" => Self::Delete,
            "condition" if !rest.is_empty() => {
                let (name, value) = rest.split_once('=').unwrap_or((rest, "true"));
                Self::Condition { name: name.into(), value: value.into() }
            }
            "jsonpath" if !rest.is_empty() => {
                // A filter inside the braces has `=` too.
                let closed = rest.rfind('}').unwrap_or(0);
                let (path, value) =
                    rest.split_at(rest[closed..].find('=').map_or(rest.len(), |at| closed + at));
                let unquoted = |text: &str| text.trim_matches(['\'', '"']).to_owned();
                Self::Path {
                    path: relaxed(&unquoted(path))?,
                    value: value.strip_prefix('=').map(unquoted),
                }
            }
            _ => bail!("use condition=NAME, jsonpath={{PATH}}=VALUE, create or delete"),
        })
    }
}

impl Goal {
    /// Why the object does not meet it, if it does not.
    fn unmet(&self, object: &Value, behind: Option<&String>) -> Option<String> {
        match self {
            Self::Create => None,
            Self::Delete => Some("it still exists".into()),
            Self::Path { path, value } => {
                let found = path.render(object);
                let met = value.as_ref().map_or(!found.is_empty(), |value| found == *value);
                (!met).then(|| format!("the value is {found:?}"))
            }
            Self::Condition { name, value } => {
                let is = |field: &Value, text: &str| {
                    field.as_str().is_some_and(|it| it.eq_ignore_ascii_case(text))
                };
                let mut conditions =
                    object["status"]["conditions"].as_array().into_iter().flatten();
                let Some(condition) = conditions.find(|it| is(&it["type"], name)) else {
                    return Some(format!("it has no condition {name}"));
                };
                if is(&condition["status"], value) {
                    return behind.filter(|_| value.eq_ignore_ascii_case("true")).cloned();
                }
                let error = object["status"]["buildHistory"][0]["error"]
                    .as_str()
                    .map(|it| format!(": {it}"));
                let reason = condition["reason"].as_str().unwrap_or("it is True");
                Some(
                    reason.to_owned()
                        + &error.filter(|_| reason == "UpdateError").unwrap_or_default(),
                )
            }
        }
    }
}

impl Wait {
    pub async fn run(self, global: &Global) -> Result<()> {
        let (queries, deadline) =
            (self.selection.explicit_queries(self.all)?, Instant::now() + self.timeout);
        let mut client = global.client().await?;
        client.command(Command::Flush).await?;
        let mut first = None;
        loop {
            let (mut matches, mut unmet, mut loading) = (Matches::default(), Vec::new(), false);
            for query in &queries {
                let (listing, known) =
                    (client.list(query.of.kind, &query.names).await?, matches.found.len());
                query.pick(&listing.items, &mut matches);
                loading |= listing.loading;
                unmet.extend(matches.found[known..].iter().filter_map(|object| {
                    let why = self.goal.unmet(object, listing.behind.get(name(object)))?;
                    Some(format!("{}/{}: {why}", query.of.plural, name(object)))
                }));
            }
            let absent = matches.found.is_empty() || !matches.missing.is_empty();
            let first = first.get_or_insert_with(|| matches.found.clone());
            match self.goal {
                Goal::Delete => matches.found.clone_from(first),
                Goal::Create if absent => unmet.push("objects that do not exist".into()),
                // A load may yet declare it, or more that --all means.
                _ if loading && (absent || self.all) => {
                    unmet.push("a Tiltfile, which is loading".into())
                }
                _ => {
                    matches.check()?;
                    ensure!(!absent, "no matching resources found");
                }
            }
            if unmet.is_empty() {
                return matches
                    .found
                    .iter()
                    .try_for_each(|it| report(self.output.as_ref(), it.clone(), "condition met"));
            }
            let timed_out =
                |unmet: &String| format!("timed out waiting for the condition on {unmet}");
            match timeout_at(deadline, client.await_change()).await {
                Ok(changed) if Instant::now() < deadline => changed?,
                _ => bail!(unmet.iter().map(timed_out).collect::<Vec<_>>().join("\n")),
            }
        }
    }
}
