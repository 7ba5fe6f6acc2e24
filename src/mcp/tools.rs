//! The tools: what each takes, and what it does with the `Handle`. None deletes anything.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use rmcp::{
    handler::server::common::schema_for_type,
    model::{JsonObject, Tool, ToolAnnotations},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::logs::Logs;
use crate::{
    ci::{self, Waiter},
    handle::Handle,
    model::{Command, Name, ResourceStatus, Snapshot},
};

/// Many clients give up on a call after a minute.
const PATIENCE_SECONDS: f64 = 50.0;
const MOST_WHY_LINES: usize = 80;

pub fn all() -> Vec<Tool> {
    let tool = |name, reads: bool, schema, description| {
        let hints = ToolAnnotations::new().read_only(reads).destructive(false).open_world(false);
        Tool::new(name, description, schema).annotate(hints)
    };
    let (wait, act) = (schema_for_type::<Wait>(), schema_for_type::<Act>());
    vec![
        tool(
            "wait",
            true,
            wait,
            "Call this with no arguments after you edit files. It returns as soon as all that your edits \
            touched has settled: with the endpoints, or with each failure's error lines and file:line.",
        ),
        tool(
            "status",
            true,
            schema_for_type::<Status>(),
            "List the resources with their states and endpoints, without waiting.",
        ),
        tool(
            "logs",
            true,
            schema_for_type::<Logs>(),
            "Read or search the logs, from the newest line back.",
        ),
        tool(
            "why",
            true,
            schema_for_type::<Why>(),
            "Say why a resource is not ready, what it waits for, and why it last ran.",
        ),
        tool(
            "trigger",
            false,
            act.clone(),
            "Build and run resources again, as a manual one needs after an edit. It answers as `wait` does.",
        ),
        tool(
            "restart",
            false,
            act,
            "Restart the server, pods or containers of resources without building. It answers as `wait` does.",
        ),
    ]
}

pub enum Call {
    Wait(Wait),
    Status(Status),
    Logs(Logs),
    Why(Why),
    Act(fn(Name) -> Command, Act),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// Wait for these resources instead.
    #[serde(default)]
    names: Vec<String>,
    /// When to answer `unfinished`. The default is 50.
    timeout_seconds: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Only these resources.
    #[serde(default)]
    names: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Why {
    /// The resource.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Act {
    /// The resources.
    names: Vec<String>,
    /// When to answer `unfinished`. The default is 50.
    timeout_seconds: Option<f64>,
}

impl Call {
    /// `None` if there is no such tool.
    pub fn parse(tool: &str, arguments: JsonObject) -> Option<Result<Self>> {
        use serde_path_to_error::deserialize;
        let arguments = Value::Object(arguments);
        let call = match tool {
            "wait" => deserialize(arguments).map(Self::Wait),
            "status" => deserialize(arguments).map(Self::Status),
            "logs" => deserialize(arguments).map(Self::Logs),
            "why" => deserialize(arguments).map(Self::Why),
            "trigger" => deserialize(arguments).map(|act| Self::Act(Command::Trigger, act)),
            "restart" => deserialize(arguments).map(|act| Self::Act(Command::Restart, act)),
            _ => return None,
        };
        Some(call.map_err(|error| anyhow!("bad arguments: {error}")))
    }

    /// A string in the result is text to show as it is.
    pub async fn run(self, handle: Handle) -> Result<Value> {
        let snapshot = handle.snapshot();
        match self {
            Self::Wait(Wait { names, timeout_seconds }) => {
                wait(handle, &names, timeout_seconds).await
            }
            Self::Status(Status { names }) if names.is_empty() => {
                Ok(ci::overview(&snapshot, snapshot.resources.iter().map(|it| &**it).collect()))
            }
            Self::Status(Status { names }) => Ok(ci::overview(&snapshot, find(&snapshot, &names)?)),
            Self::Logs(logs) => {
                Ok(tokio::task::spawn_blocking(move || logs.read(&handle)).await??.into())
            }
            Self::Why(Why { name }) => {
                let lines = snapshot.why(find(&snapshot, &[name])?[0], Timestamp::now());
                Ok(lines.iter().take(MOST_WHY_LINES).map(|line| ci::cut(line)).join("\n").into())
            }
            Self::Act(command, Act { names, timeout_seconds }) => {
                ensure!(!names.is_empty(), "name at least one resource");
                for resource in find(&snapshot, &names)? {
                    handle.send(command(resource.name.clone())).await?;
                }
                wait(handle, &names, timeout_seconds).await
            }
        }
    }
}

fn find<'a>(snapshot: &'a Snapshot, names: &[String]) -> Result<Vec<&'a ResourceStatus>> {
    names.iter().map(|name| snapshot.find(name).map_err(|why| anyhow!(why))).collect()
}

async fn wait(handle: Handle, names: &[String], seconds: Option<f64>) -> Result<Value> {
    let options = ci::Options {
        waiter: Waiter::Agent,
        names: names.iter().map(|name| name.as_str().into()).collect(),
        timeout: Some(Duration::try_from_secs_f64(seconds.unwrap_or(PATIENCE_SECONDS))?),
        keep_going: true,
    };
    let conclusion = ci::judge(&handle, options, |_, _| {}).await;
    Ok(tokio::task::spawn_blocking(move || ci::answer(&conclusion, &handle.logs)).await?)
}
