//! The cache of extension repositories: one checkout for each URL and ref, made with the user's git.
//!
//! A checkout's files change only when a process first uses it. A refresh in the background just
//! fetches, and leaves the new commit's id for the next start.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    formats::text,
    model::{Cmd, ExtensionRepo},
    process::{Scope, Sink},
    support::dirs,
};

/// Several extensions keep their own caches beside a folder called `tilt_modules`.
const CACHE: &str = "extensions-v1/tilt_modules";
const NEXT_COMMIT: &str = ".git/kilter-next";
const LOCK_RETRY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
enum Refresh {
    First,
    InBackground,
    Never,
}

pub struct Repos {
    refresh: Refresh,
    /// The checkouts that this process has used.
    ready: Mutex<HashSet<PathBuf>>,
}

impl Repos {
    pub fn new(subcommand: &str) -> Self {
        let refresh = match subcommand {
            "ci" => Refresh::First,
            "up" => Refresh::InBackground,
            _ => Refresh::Never,
        };
        Self { refresh, ready: Mutex::default() }
    }

    /// Gives the folder of the repository. A cached checkout that lacks the `wanted` file is
    /// refreshed at once.
    pub async fn checkout(
        &self,
        repo: &ExtensionRepo,
        wanted: &Path,
        scope: &Scope,
    ) -> Result<PathBuf> {
        // A URL may hold a token, and both git and our messages repeat it.
        let authority = repo.url.split('/').nth(2).unwrap_or_default();
        let login = authority.rfind('@').map(|at| &authority[..=at]);
        login.inspect(|login| scope.log.add_secret("extension_repo", "login", login.as_bytes()));
        self.find(repo, wanted, scope).await.map_err(|error| {
            let message = format!("its repository {} is not ready: {error:#}", repo.url);
            anyhow!(login.map_or(message.clone(), |login| message.replace(login, "")))
        })
    }

    async fn find(&self, repo: &ExtensionRepo, wanted: &Path, scope: &Scope) -> Result<PathBuf> {
        let checkout = Checkout { dir: folder(repo)?, repo: repo.clone(), scope: scope.clone() };
        let dir = checkout.dir.clone();
        if !(self.ready.lock().contains(&dir) && dir.join(wanted).exists()) {
            self.prepare(checkout, wanted).await?;
            self.ready.lock().insert(dir.clone());
        }
        Ok(dir)
    }

    async fn prepare(&self, checkout: Checkout, wanted: &Path) -> Result<()> {
        let _lock = checkout.lock().await?;
        if !checkout.dir.join(".git/HEAD").exists() || checkout.advance().await.is_err() {
            return checkout.clone_anew().await;
        }
        if self.refresh == Refresh::First || !checkout.dir.join(wanted).exists() {
            if let Err(error) = checkout.fetch().await {
                let url = &checkout.repo.url;
                checkout
                    .scope
                    .log
                    .warn(format!("Cannot refresh {url}, so its cached copy is used: {error:#}"));
            }
            return checkout.advance().await;
        }
        if self.refresh == Refresh::InBackground {
            let scope = Scope { cancel: CancellationToken::new(), ..checkout.scope };
            // Failing is normal when offline, and the next start tries again.
            tokio::spawn(async move { Checkout { scope, ..checkout }.fetch().await });
        }
        Ok(())
    }
}

pub fn folder(repo: &ExtensionRepo) -> Result<PathBuf> {
    let Some(("http" | "https", address)) = repo.url.split_once("://") else {
        bail!("its URL must start with https://, http:// or file://");
    };
    ensure!(!repo.git_ref.starts_with('-'), "{:?} is not a valid ref", repo.git_ref);
    let (authority, path) = address.split_once('/').context("its URL names no repository")?;
    let host = authority.rsplit('@').next().unwrap_or(authority).replace(':', "_");
    let parts: Vec<_> = [&*host].into_iter().chain(path.trim_end_matches('/').split('/')).collect();
    ensure!(!parts.iter().any(|part| matches!(*part, "" | "." | "..")), "its URL is malformed");
    let mut dir = dirs::cache(CACHE)?;
    if !matches!(&*repo.git_ref, "" | "HEAD") {
        dir.push(format!("ref-{}", dirs::key(repo.git_ref.as_ref())));
    }
    dir.extend(parts);
    Ok(dir)
}

struct Checkout {
    dir: PathBuf,
    repo: ExtensionRepo,
    scope: Scope,
}

impl Checkout {
    /// Other loads, and other kilter processes, share the cache.
    async fn lock(&self) -> Result<File> {
        dirs::private(super::paths::parent(&self.dir))?;
        let file = File::create(self.dir.with_added_extension("lock"))?;
        let wait = async {
            while let Err(TryLockError::WouldBlock) = file.try_lock() {
                tokio::time::sleep(LOCK_RETRY).await;
            }
            Ok(())
        };
        self.scope.unless_canceled(wait).await.map(|()| file)
    }

    fn command(&self, dir: &Path, args: &[&str]) -> crate::process::Launch {
        let mut cmd = Cmd::new(["git"].iter().chain(args).copied()).in_dir(dir);
        // Nobody could answer a prompt. And a damaged checkout must not lead git to one around it.
        cmd.env.push(("GIT_TERMINAL_PROMPT".into(), "0".into()));
        cmd.env.push((
            "GIT_CEILING_DIRECTORIES".into(),
            super::paths::parent(dir).display().to_string(),
        ));
        self.scope.command(&cmd).stdout(Sink::Capture).stderr(Sink::Capture)
    }

    async fn git(&self, dir: &Path, args: &[&str]) -> Result<String> {
        let exit = self.command(dir, args).run().await?;
        Ok(text::from_bytes(&exit.stdout).trim().to_owned())
    }

    async fn clone_anew(&self) -> Result<()> {
        let partial = self.dir.with_added_extension("partial");
        _ = fs::remove_dir_all(&partial);
        fs::create_dir(&partial)?;
        self.scope.log.info(format!("Cloning {} for its extensions", self.repo.url));
        let clone =
            ["clone", "--progress", "--no-checkout", "--origin=origin", &self.repo.url, "."];
        self.command(&partial, &clone).stderr(Sink::Log).run().await?;
        self.switch(&partial, &self.resolve(&partial).await?).await?;
        _ = fs::remove_dir_all(&self.dir);
        Ok(fs::rename(partial, &self.dir)?)
    }

    /// The commit that the ref named when it was last fetched.
    async fn resolve(&self, dir: &Path) -> Result<String> {
        let name = if self.repo.git_ref.is_empty() { "HEAD" } else { &self.repo.git_ref };
        for revision in [format!("origin/{name}^{{commit}}"), format!("{name}^{{commit}}")] {
            if let Ok(commit) = self.git(dir, &["rev-parse", "--verify", &revision]).await {
                return Ok(commit);
            }
        }
        bail!("it has no branch, tag or commit {name:?}")
    }

    async fn switch(&self, dir: &Path, commit: &str) -> Result<()> {
        self.git(dir, &["checkout", "--force", "--detach", commit]).await?;
        if dir.join(".gitmodules").exists() {
            self.git(dir, &["submodule", "update", "--init", "--recursive"]).await?;
        }
        Ok(())
    }

    async fn fetch(&self) -> Result<()> {
        self.git(&self.dir, &["fetch", "--force", "--tags", "origin"]).await?;
        let commit = self.resolve(&self.dir).await?;
        if commit != self.git(&self.dir, &["rev-parse", "HEAD"]).await? {
            let file = tempfile::NamedTempFile::new_in(self.dir.join(".git"))?;
            fs::write(&file, commit)?;
            file.persist(self.dir.join(NEXT_COMMIT))?;
        }
        Ok(())
    }

    /// Moves to the commit that a fetch found, if one did.
    async fn advance(&self) -> Result<()> {
        if let Ok(commit) = fs::read_to_string(self.dir.join(NEXT_COMMIT)) {
            self.switch(&self.dir, &commit).await?;
            fs::remove_file(self.dir.join(NEXT_COMMIT))?;
        }
        Ok(())
    }
}
