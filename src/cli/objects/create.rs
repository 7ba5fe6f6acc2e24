//! `create`.

use std::path::{PathBuf, absolute};

use anyhow::{Result, bail};
use clap::{Args, Subcommand};

use super::{
    selection::FileFlags,
    write::{OutputFlag, bodies},
};
use crate::{api::objects::Write, cli::flags::Global, model::v1alpha1::*};

/// Create API objects from a file, or one from the command line.
#[derive(Args)]
pub struct Create {
    #[command(flatten)]
    files: FileFlags,
    #[command(flatten)]
    output: OutputFlag,
    #[command(subcommand)]
    one: Option<NewObject>,
}

#[derive(Subcommand)]
enum NewObject {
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
        /// The name of the new object.
        name: String,
        /// The program and its arguments.
        #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
        command: Vec<String>,
    },
    /// Watch files.
    #[command(alias = "fw")]
    Filewatch {
        /// The name of the new object.
        name: String,
        /// The files and folders to watch.
        #[arg(required = true)]
        paths: Vec<PathBuf>,
        /// Patterns as in .dockerignore, from the current folder.
        #[arg(long, value_delimiter = ',')]
        ignore: Vec<String>,
    },
    /// Register a repository of extensions.
    Repo {
        /// The name of the new object.
        name: String,
        /// Where git finds it, or a `file://` address.
        url: String,
        /// The branch, tag or commit.
        #[arg(long = "ref")]
        git_ref: Option<String>,
    },
    /// Run an extension as a Tiltfile of its own.
    Ext {
        /// The name of the new object.
        name: String,
        /// The extension's arguments.
        args: Vec<String>,
        /// The registered repository that has it.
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
        objects.extend(self.one.map(NewObject::declaration).transpose()?.map(|it| it.to_json()));
        self.output.write(global, objects, Write::Create).await
    }
}

impl NewObject {
    fn declaration(self) -> Result<Declaration> {
        let whole = |path: PathBuf| match absolute(path)?.into_os_string().into_string() {
            Ok(path) => Ok(path),
            Err(path) => bail!("the path {path:?} is not UTF-8"),
        };
        let (name, spec) = match self {
            Self::Cmd { workdir, env, filewatch, name, mut command } => {
                if command.len() == 1 {
                    command.splice(..0, ["sh".into(), "-c".into()]);
                }
                let restart_on = RestartOnSpec { file_watches: filewatch.into(), ..<_>::default() };
                let spec = CmdSpec {
                    args: command.into(),
                    dir: whole(workdir.unwrap_or(".".into()))?.into(),
                    env: env.into(),
                    restart_on: restart_on.into(),
                    ..CmdSpec::default()
                };
                (name, Spec::Cmd(spec.into()))
            }
            Self::Filewatch { name, paths, ignore } => {
                let paths = paths.into_iter().map(whole).collect::<Result<Vec<_>>>()?;
                let mut spec = FileWatchSpec { watched_paths: paths.into(), ..<_>::default() };
                if !ignore.is_empty() {
                    let (base_path, patterns) = (whole(".".into())?.into(), ignore.into());
                    spec.ignores = vec![IgnoreDef { base_path, patterns }].into();
                }
                (name, Spec::FileWatch(spec))
            }
            Self::Repo { name, url, git_ref } => {
                let (url, git_ref) = (url.into(), git_ref.unwrap_or_default().into());
                (name, Spec::ExtensionRepo(ExtensionRepoSpec { url, git_ref, ..<_>::default() }))
            }
            Self::Ext { name, args, repo, path } => {
                let repo_path = path.unwrap_or_else(|| name.clone()).into();
                let spec = ExtensionSpec { repo_name: repo.into(), repo_path, args: args.into() };
                (name, Spec::Extension(spec))
            }
        };
        Ok(Declaration::new(&name, spec))
    }
}
