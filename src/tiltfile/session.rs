//! What the builtins and the assembly share during one load: the request, the connection to kilter,
//! the interpreter, and the declarations so far.

use std::{
    cell::{RefCell, RefMut},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use indexmap::IndexSet;

use super::{
    connection::{Connection, RemoteOutput},
    declared::Declared,
    extensions,
    language::{Blob, Embedder, Interpreter, byte_order_mark},
    paths,
    reads::Reads,
    wire::LoadRequest,
};
use crate::{
    formats::text,
    model::{Origin, Product},
    process::Host,
};

const MAX_BINARIES_NAMED: usize = 5;

pub struct Session {
    pub request: LoadRequest,
    pub kilter: Connection,
    /// The worker uses only its environment variables, since kilter runs the commands.
    pub host: Host,
    pub output: RemoteOutput,
    pub reads: Reads,
    pub interpreter: Interpreter,
    /// The source of each blob that is not UTF-8.
    binaries: RefCell<IndexSet<String>>,
    declared: RefCell<Declared>,
}

impl Session {
    pub fn new(request: LoadRequest, reads: Reads, interpreter: Interpreter) -> Self {
        let kilter = reads.kilter.clone();
        Self {
            request,
            host: kilter.host().clone(),
            output: RemoteOutput(kilter.clone()),
            kilter,
            reads,
            interpreter,
            binaries: RefCell::default(),
            declared: RefCell::default(),
        }
    }

    /// A string does not know where its bytes came from. So an error about UTF-8 that names no
    /// source gets a list of the likely ones.
    pub fn with_binary_sources(&self, message: String) -> String {
        let binaries = self.binaries.take();
        if !message.contains("UTF-8") || binaries.iter().any(|source| message.contains(source)) {
            return message;
        }
        binaries.iter().take(MAX_BINARIES_NAMED).fold(message, |message, source| {
            format!("{message}\nThe bytes may come from {source}, which is not UTF-8")
        })
    }

    pub fn declared(&self) -> RefMut<'_, Declared> {
        self.declared.borrow_mut()
    }

    pub fn is_main(&self) -> bool {
        matches!(self.request.tiltfile.origin, Origin::Main(_))
    }

    /// Where relative paths start, and commands run.
    pub fn dir(&self) -> PathBuf {
        paths::parent(&self.interpreter.current_file())
    }

    /// As in Tilt, a path that is absolute already is not cleaned.
    pub fn absolute(&self, path: &str) -> PathBuf {
        if path.starts_with('/') { path.into() } else { paths::clean(&self.dir().join(path)) }
    }

    /// A path as messages give it.
    pub fn show(&self, path: &Path) -> String {
        self.reads.show(path)
    }

    /// Wraps the bytes of a file or a command, and notes their source if they are not UTF-8.
    pub fn blob(&self, source: String, bytes: Vec<u8>) -> Blob {
        if str::from_utf8(&bytes).is_err() {
            self.binaries.borrow_mut().insert(source.clone());
        }
        Blob::named(source, bytes)
    }

    /// The name of the Kubernetes context, if it might be production and has not been allowed.
    pub fn unsafe_context(&self) -> Option<&str> {
        let context = self.request.context.as_ref().filter(|_| self.is_main())?;
        let safe = context.name.is_empty()
            || context.product != Product::Other
            || self.declared().allowed_contexts.contains(&context.name);
        (!safe).then_some(&context.name)
    }
}

impl Embedder for Session {
    fn locate(&self, target: &str) -> Result<(PathBuf, bool)> {
        let Some(name) = target.strip_prefix("ext://") else {
            return Ok((self.absolute(target), false));
        };
        let (repo, path) = extensions::repo_and_path(&mut self.declared().api_objects, name);
        let file = extensions::locate(&repo, &path, &self.kilter, &self.reads);
        Ok((file.with_context(|| format!("loading extension {name}"))?, true))
    }

    fn read(&self, path: &Path) -> Result<(String, String)> {
        let (name, bytes) = (self.show(path), self.reads.bytes(path)?);
        if let Some(warning) = byte_order_mark(&bytes) {
            self.warn(format!("{name}:1:1: {warning}"));
        }
        let source = text::decode_any(&bytes, &name)?;
        Ok((name, source))
    }

    fn warn(&self, message: String) {
        self.output.warn(message);
    }
}
