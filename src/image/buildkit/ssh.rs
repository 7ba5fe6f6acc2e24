//! The SSH agents that `RUN --mount=type=ssh` reaches, written as for `docker build --ssh`.

use std::{
    collections::HashMap,
    io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bollard::moby::sshforward::v1::BytesMessage;
use bytes::Bytes;
use futures::{
    SinkExt, StreamExt, TryStreamExt,
    stream::{BoxStream, try_unfold},
};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::{net::UnixStream, sync::mpsc};
use tokio_util::{
    codec::{Framed, FramedRead, LengthDelimitedCodec},
    io::StreamReader,
};
use tonic::{Request, Status, Streaming};

use crate::{
    model::Cmd,
    process::{Child, Scope, Sink},
};

#[derive(Default)]
pub struct Agents {
    sockets: HashMap<String, PathBuf>,
    /// The agents that kilter has started to hold key files, for this build alone.
    private: Mutex<Vec<(Child, TempDir)>>,
}

impl Agents {
    pub async fn start(specs: &[String], scope: &Scope) -> Result<Self> {
        let mut agents = Self::default();
        for spec in specs {
            let (id, paths) = spec.split_once('=').unwrap_or((spec, ""));
            let socket =
                agents.find(paths, scope).await.with_context(|| format!("ssh {spec:?}"))?;
            agents.sockets.insert(id.to_owned(), socket);
        }
        Ok(agents)
    }

    async fn find(&self, paths: &str, scope: &Scope) -> Result<PathBuf> {
        if paths.is_empty() {
            let socket = scope.host.var("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty());
            return Ok(socket.context("SSH_AUTH_SOCK is not set: start ssh-agent")?.into());
        }
        if Path::new(paths).metadata().is_ok_and(|meta| meta.file_type().is_socket()) {
            return Ok(paths.into());
        }
        let dir = TempDir::new_in(crate::support::dirs::runtime()?)?;
        let socket = dir.path().join("agent").display().to_string();
        // The agent prints its address once it listens.
        let (listens, mut listening) = mpsc::unbounded_channel();
        let announce = Sink::With(Box::new(move |_| _ = listens.send(())));
        let agent = scope.command(&Cmd::new(["ssh-agent", "-D", "-a", &socket]));
        self.private.lock().push((agent.stdout(announce).server().spawn()?, dir));
        listening.recv().await.context("ssh-agent did not start")?;
        // Given a file's name, ssh-add refuses a key that others can read, though Docker takes it.
        let mut add = Cmd::new(["ssh-add", "-q", "-"]);
        add.env.push(("SSH_AUTH_SOCK".into(), socket.clone()));
        for path in paths.split(',') {
            let key = std::fs::read(path).with_context(|| format!("cannot read {path}"))?;
            scope.command(&add).stdin(key).stderr(Sink::Capture).run().await?;
        }
        Ok(socket.into())
    }

    pub fn socket(&self, id: &str) -> Result<&Path, Status> {
        let id = if id.is_empty() { "default" } else { id };
        let missing = || Status::not_found(format!("docker_build has no ssh {id:?}"));
        self.sockets.get(id).map(PathBuf::as_path).ok_or_else(missing)
    }

    pub async fn forward(
        &self,
        call: Request<Streaming<BytesMessage>>,
    ) -> Result<BoxStream<'static, Result<BytesMessage, Status>>, Status> {
        let id = call.metadata().get("buildkit.ssh.id").and_then(|id| id.to_str().ok());
        let socket = self.socket(id.unwrap_or_default())?;
        let agent = Framed::new(UnixStream::connect(socket).await?, LengthDelimitedCodec::new());
        let bytes = call.into_inner().map_ok(|message| Bytes::from(message.data));
        let requests = StreamReader::new(bytes.map_err(io::Error::other));
        let requests = FramedRead::new(requests, LengthDelimitedCodec::new());
        let answers = try_unfold((requests, agent), async |(mut requests, mut agent)| {
            let Some(request) = requests.try_next().await? else { return Ok(None) };
            let answer = ask(&mut agent, request.freeze()).await?;
            let data = [&(answer.len() as u32).to_be_bytes(), &answer[..]].concat();
            Ok(Some((BytesMessage { data }, (requests, agent))))
        });
        Ok(answers.boxed())
    }
}

/// As with Docker's own client, a build may use the keys, but not add, remove or lock them.
async fn ask(
    agent: &mut Framed<UnixStream, LengthDelimitedCodec>,
    request: Bytes,
) -> io::Result<Bytes> {
    const LIST: u8 = 11;
    const SIGN: u8 = 13;
    const FAILURE: u8 = 5;
    if !matches!(request.first(), Some(&(LIST | SIGN))) {
        return Ok(Bytes::from_static(&[FAILURE]));
    }
    agent.send(request).await?;
    Ok(agent.try_next().await?.ok_or(io::ErrorKind::UnexpectedEof)?.freeze())
}
