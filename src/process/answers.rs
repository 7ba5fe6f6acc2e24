//! Commands that are asked the same thing many times in one run, and are started only once for it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use tokio::{sync::Mutex, time::Instant};

use super::{Canceled, Exit, Scope, Sink};
use crate::model::Cmd;

/// Some credential helpers give tokens that last only five minutes.
const KEPT_FOR: Duration = Duration::from_mins(4);

/// Shared by a scope and its clones.
#[derive(Clone, Default)]
pub struct Answers(Arc<Mutex<HashMap<Question, Answer>>>);

/// A command's words, and its input.
type Question = (Vec<String>, String);
type Answer = (Instant, Arc<Exit>);

impl Scope {
    /// Runs `argv` on `input` and captures its output, unless this scope has lately done so.
    pub async fn ask(&self, argv: &[&str], input: &str) -> Result<Arc<Exit>> {
        let cmd = Cmd::new(argv.iter().copied());
        let question = (cmd.argv.clone(), input.to_owned());
        // Held throughout, so that those who ask at the same time share one answer too.
        let mut answers = self.answers.0.lock().await;
        if let Some((_, exit)) = answers.get(&question).filter(|(at, _)| at.elapsed() < KEPT_FOR) {
            return Ok(exit.clone());
        }
        let launch = self.command(&cmd).stdin(input.into()).stdout(Sink::Capture);
        let exit = Arc::new(launch.stderr(Sink::Capture).spawn()?.wait().await);
        ensure!(!self.cancel.is_cancelled(), Canceled);
        answers.insert(question, (Instant::now(), exit.clone()));
        Ok(exit)
    }
}
