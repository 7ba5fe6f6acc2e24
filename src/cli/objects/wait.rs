use std::{str::FromStr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::{
    name,
    output::{Format, HELP, relaxed, report},
    selection::{Matches, Selection},
};
use crate::{
    ci::Waiter,
    cli::{
        ci::TIMEOUT,
        flags::Global,
        wait::{conclude, fail_with_lines, for_resources},
    },
    formats::{go::parse_duration, jsonpath::Template},
    model::{Command, Name, Snapshot, Verdict, v1alpha1::ObjectKind},
};

const TILT_TIMEOUT: Duration = Duration::from_secs(30);

/// Wait until resources are ready. With no names, it waits for all that `ci` would.
///
/// It covers every edit made before it was called, and fails at once, with the error's lines, when an
/// update that it waits for fails. So "edit, wait, test" is safe.
///
/// With --for it waits for API objects, as in Tilt: `wait --for=condition=Ready uiresource/api`.
#[derive(Args)]
#[command(mut_arg("words", |arg| arg.value_name("RESOURCE").help(
    "The resources. With --for: `TYPE[,TYPE...] [NAME...]` or `TYPE/NAME...`"
)))]
#[command(mut_arg("selector", |arg| arg.value_name("LABEL").help(
    "The resources that have one of these labels. With --for, a selector such as a=b"
)))]
pub struct Wait {
    #[command(flatten)]
    selection: Selection,
    /// condition=NAME[=VALUE], jsonpath={PATH}[=VALUE], create or delete.
    #[arg(long = "for", value_name = "CONDITION")]
    goal: Option<Goal>,
    #[arg(short, long, help = HELP, value_name = "FORMAT", requires = "goal")]
    output: Option<Format>,
    /// Print the answer for a program: the endpoints, or each failure's lines and `file:line`. With
    /// no names, it waits only for what your edits have touched.
    #[arg(long, conflicts_with = "goal")]
    json: bool,
    /// Every object of the type.
    #[arg(long, requires = "goal")]
    all: bool,
    /// 0 looks once; a negative one waits a week [default: 30m, or with --for, 30s].
    #[arg(long, value_parser = patience, allow_hyphen_values = true, value_name = "DURATION")]
    timeout: Option<Duration>,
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
    /// Whether it asks for this condition to be true.
    fn wants(&self, condition: &str) -> bool {
        matches!(self, Self::Condition { name, value }
            if name.eq_ignore_ascii_case(condition) && value.eq_ignore_ascii_case("true"))
    }

    /// Why the object does not meet it, if it does not.
    fn unmet(&self, object: &Value) -> Option<String> {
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
                let reason = condition["reason"].as_str().unwrap_or("it is True");
                let why = [Some(reason), condition["message"].as_str()].into_iter().flatten();
                (!is(&condition["status"], value)).then(|| why.collect::<Vec<_>>().join(": "))
            }
        }
    }
}

impl Wait {
    pub async fn run(self, global: &Global) -> Result<()> {
        match &self.goal {
            Some(goal) => self.for_objects(goal, global).await,
            None => {
                let names =
                    self.selection.as_names().context("this kind of selection needs --for")?;
                let timeout = self.timeout.unwrap_or(TIMEOUT);
                for_resources(&global.handle().await?, &names, timeout, self.json).await
            }
        }
    }

    async fn for_objects(&self, goal: &Goal, global: &Global) -> Result<()> {
        let queries = self.selection.explicit_queries(self.all)?;
        let deadline = Instant::now() + self.timeout.unwrap_or(TILT_TIMEOUT);
        let mut client = global.client().await?;
        client.command(Command::Flush).await?;
        let mut first = None;
        loop {
            let (mut matches, mut unmet, mut loading) = (Matches::default(), Vec::new(), false);
            let mut resources = Vec::new();
            for query in &queries {
                let (listing, known) =
                    (client.list(query.of.kind, &query.names).await?, matches.found.len());
                query.pick(&listing.items, &mut matches);
                loading |= listing.loading;
                for object in &matches.found[known..] {
                    let Some(why) = goal.unmet(object) else { continue };
                    unmet.push(format!("{}/{}: {why}", query.of.plural, name(object)));
                    if query.of.kind == ObjectKind::UIResource {
                        resources.push(Name::from(name(object)));
                    }
                }
            }
            let absent = matches.found.is_empty() || !matches.missing.is_empty();
            let first = first.get_or_insert_with(|| matches.found.clone());
            match goal {
                Goal::Delete => matches.found.clone_from(first),
                Goal::Create if absent => unmet.push("objects that do not exist".into()),
                // A load may yet declare it, or more that --all means.
                _ if loading && (absent || self.all) => {
                    unmet.push("a Tiltfile, which is loading".into());
                    resources.clear();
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
            if !resources.is_empty()
                && (goal.wants("Ready")
                    || goal.wants("UpToDate")
                        && any_update_failed(&client.snapshot().await?, &resources))
            {
                let left = deadline.saturating_duration_since(Instant::now());
                let handle = global.handle().await?;
                let conclusion = conclude(&handle, Waiter::TiltWait, resources, left).await;
                if !conclusion.cut_short {
                    fail_with_lines(&conclusion, &handle.logs)?;
                }
                // Look at the objects again, for the output or for what time ran out on.
                if !left.is_zero() && (!conclusion.cut_short || Instant::now() >= deadline) {
                    continue;
                }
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

fn any_update_failed(snapshot: &Snapshot, names: &[Name]) -> bool {
    let named: Vec<_> = names.iter().filter_map(|name| snapshot.resource(name)).collect();
    let mut awaited = snapshot.with_awaited(&named).into_iter();
    awaited.any(|it| it.awaits.is_empty() && matches!(it.verdict(), Verdict::UpdateFailed(..)))
}
