//! The gRPC services that BuildKit calls during one build.

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context as _, Result};
use bollard::{
    health::{HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus},
    moby::{
        buildkit::secrets::v1::{GetSecretRequest, GetSecretResponse},
        filesync::v1::{CredentialsRequest, CredentialsResponse},
        sshforward::v1::{CheckAgentRequest, CheckAgentResponse},
    },
};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::TokioExecutor;
use prost::Message;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Request, Response, Status, server::Grpc};
use tonic_prost::ProstCodec;

use super::{filesync, ssh::Agents};
use crate::{
    image::{Docker, context::Context, credentials, secrets::Secrets},
    process::Scope,
};

const HEALTH: &str = "/grpc.health.v1.Health/Check";
const FILES: &str = "/moby.filesync.v1.FileSync/DiffCopy";
const LOGIN: &str = "/moby.filesync.v1.Auth/Credentials";
const SECRET: &str = "/moby.buildkit.secrets.v1.Secrets/GetSecret";
const CHECK_AGENT: &str = "/moby.sshforward.v1.SSH/CheckAgent";
const FORWARD_AGENT: &str = "/moby.sshforward.v1.SSH/ForwardAgent";

type GrpcRequest = http::Request<Incoming>;
type GrpcResponse = http::Response<tonic::body::Body>;

pub struct Session {
    pub dockerfile: String,
    pub context: Context,
    pub secrets: Secrets,
    pub agents: Agents,
    pub scope: Scope,
}

impl Session {
    /// Returns the session's ID, and the task that serves it.
    pub async fn open(self, docker: &Docker) -> Result<(String, AbortOnDropHandle<()>)> {
        let id = format!("{:032x}", fastrand::u128(..));
        let mut request = docker
            .post("/session", &[])
            .header("Connection", "Upgrade")
            .header("Upgrade", "h2c")
            .header("X-Docker-Expose-Session-Uuid", &id)
            .header("X-Docker-Expose-Session-Name", "kilter")
            // BuildKit keeps the files that it was last sent under this key.
            .header("X-Docker-Expose-Session-Sharedkey", self.context.key());
        for method in [HEALTH, FILES, LOGIN, SECRET, CHECK_AGENT, FORWARD_AGENT] {
            request = request.header("X-Docker-Expose-Session-Grpc-Method", method);
        }
        let upgrade = async {
            let reply = docker.send(request.body(bollard::body_full(Default::default()))?).await?;
            anyhow::Ok(hyper::upgrade::on(reply).await?)
        };
        let connection = upgrade.await.context(
            "cannot start a BuildKit session (if this engine has no BuildKit, set DOCKER_BUILDKIT=0)",
        )?;
        let session = Arc::new(self);
        let service = service_fn(move |call| {
            let session = session.clone();
            async move { Ok::<_, Infallible>(session.route(call).await) }
        });
        let mut server = http2::Builder::new(TokioExecutor::new());
        let serving = server.max_header_list_size(4 << 20).serve_connection(connection, service);
        Ok((id, AbortOnDropHandle::new(tokio::spawn(async { drop(serving.await) }))))
    }

    async fn route(self: Arc<Self>, call: GrpcRequest) -> GrpcResponse {
        match call.uri().path() {
            HEALTH => {
                let healthy = HealthCheckResponse { status: ServingStatus::Serving.into() };
                unary(call, |_: HealthCheckRequest| async move { Ok(healthy) }).await
            }
            LOGIN => unary(call, |asked| self.login(asked)).await,
            SECRET => unary(call, |asked| self.secret(asked)).await,
            CHECK_AGENT => unary(call, |asked| self.check_agent(asked)).await,
            FILES => {
                let serve =
                    |asked| async { Ok(Response::new(filesync::serve(self.clone(), asked))) };
                Grpc::new(ProstCodec::default()).streaming(tower::service_fn(serve), call).await
            }
            FORWARD_AGENT => {
                let serve = |asked| async { self.agents.forward(asked).await.map(Response::new) };
                Grpc::new(ProstCodec::default()).streaming(tower::service_fn(serve), call).await
            }
            // With no answer about tokens, BuildKit fetches them itself, with the login.
            other => Status::unimplemented(other).into_http(),
        }
    }

    async fn login(&self, asked: CredentialsRequest) -> Result<CredentialsResponse, Status> {
        let login = credentials::login(&asked.host, &self.scope).await.unwrap_or_default();
        let (username, secret) = match login.identitytoken.filter(|token| !token.is_empty()) {
            Some(token) => (String::new(), token),
            None => (login.username.unwrap_or_default(), login.password.unwrap_or_default()),
        };
        Ok(CredentialsResponse { username, secret })
    }

    async fn secret(&self, asked: GetSecretRequest) -> Result<GetSecretResponse, Status> {
        let data = self.secrets.get(&asked.id).cloned();
        let missing = || Status::not_found(format!("docker_build has no secret {:?}", asked.id));
        Ok(GetSecretResponse { data: data.ok_or_else(missing)? })
    }

    async fn check_agent(&self, asked: CheckAgentRequest) -> Result<CheckAgentResponse, Status> {
        self.agents.socket(&asked.id).map(|_| CheckAgentResponse {})
    }
}

async fn unary<Q, A, F>(call: GrpcRequest, answer: impl Fn(Q) -> F + Send) -> GrpcResponse
where
    Q: Message + Default + 'static,
    A: Message + 'static,
    F: Future<Output = Result<A, Status>> + Send,
{
    let service = tower::service_fn(move |asked: Request<Q>| {
        let answer = answer(asked.into_inner());
        async { answer.await.map(Response::new) }
    });
    Grpc::new(ProstCodec::default()).unary(service, call).await
}
