use std::path::{PathBuf, absolute};

use anyhow::Result;
use clap::{Args, Subcommand};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    target::Files,
    write::{Output, bodies},
};
use crate::{
    api::objects::{API_VERSION, Write},
    cli::flags::Global,
};

/// Create API objects from a file, or one from the command line.
#[derive(Args)]
pub struct Create {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    output: Output,
    #[command(subcommand)]
    one: Option<One>,
}

#[derive(Subcommand)]
enum One {
    /// Run a command. A single word is a shell script.
    Cmd {
        /// Its folder, instead of the current one.
        #[arg(short, long)]
        workdir: Option<PathBuf>,
        /// NAME=VALUE.
        #[arg(short, long)]
        env: Vec<String>,
        /// Run it again whenever one of these FileWatches sees a change.
        #[arg(long, value_delimiter = ',')]
        filewatch: Vec<String>,
        name: String,
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Watch files.
    #[command(alias = "fw")]
    Filewatch {
        name: String,
        #[arg(required = true)]
        paths: Vec<PathBuf>,
        /// Patterns as in .dockerignore, from the current folder.
        #[arg(long, value_delimiter = ',')]
        ignore: Vec<String>,
    },
    /// Register a repository of extensions.
    Repo {
        name: String,
        url: String,
        /// The branch, tag or commit.
        #[arg(long = "ref")]
        git_ref: Option<String>,
    },
    /// Run an extension as a Tiltfile of its own.
    Ext {
        name: String,
        /// The extension's arguments.
        args: Vec<String>,
        #[arg(long, default_value = "default")]
        repo: String,
        /// Its folder in the repository [default: its name].
        #[arg(long)]
        path: Option<String>,
    },
}

impl Create {
    pub async fn run(self, global: &Global) -> Result<()> {
        let mut objects = bodies(self.files.read()?);
        objects.extend(self.one.map(One::object).transpose()?);
        self.output.write(global, objects, Write::Create).await
    }
}

impl One {
    fn object(self) -> Result<Value> {
        let whole = |path: PathBuf| anyhow::Ok(serde_json::to_value(absolute(path)?)?);
        let (kind, name, mut spec) = match self {
            Self::Cmd { workdir, env, filewatch, name, command } => {
                let args = if let [script] = &command[..] {
                    json!(["sh", "-c", script])
                } else {
                    json!(command)
                };
                let restart = (!filewatch.is_empty()).then(|| json!({"fileWatches": filewatch}));
                (
                    "Cmd",
                    name,
                    json!({"args": args, "dir": whole(workdir.unwrap_or(".".into()))?, "env": env, "restartOn": restart}),
                )
            }
            Self::Filewatch { name, paths, ignore } => {
                let paths: Vec<_> = paths.into_iter().map(whole).try_collect()?;
                let ignores = json!([{"basePath": whole(".".into())?, "patterns": ignore}]);
                (
                    "FileWatch",
                    name,
                    json!({"watchedPaths": paths, "ignores": (!ignore.is_empty()).then_some(ignores)}),
                )
            }
            Self::Repo { name, url, git_ref } => {
                ("ExtensionRepo", name, json!({"url": url, "ref": git_ref}))
            }
            Self::Ext { name, args, repo, path } => {
                let spec = json!({"repoName": repo, "repoPath": path.as_ref().unwrap_or(&name), "args": args});
                ("Extension", name, spec)
            }
        };
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|_, field| !field.is_null() && *field != json!([]));
        }
        Ok(
            json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    }
}
