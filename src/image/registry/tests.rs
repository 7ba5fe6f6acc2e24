//! The rig's registry takes passwords. These tests play one that takes tokens.

use std::{convert::Infallible, fs, sync::Arc};

use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use super::*;
use crate::{
    logs::{Source, Store},
    process::Host,
};

/// The text of each blob and manifest, by its path in the repository `app`.
type Contents = Arc<Mutex<std::collections::HashMap<String, Bytes>>>;

/// A token is the list of actions that it allows.
async fn respond(request: Request<Incoming>, contents: Contents) -> Response<Full<Bytes>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let header = |name| head.headers.get(name).map_or("", |it| it.to_str().unwrap());
    let query = head.uri.query().map_or(&body[..], str::as_bytes);
    let field = |name| url::form_urlencoded::parse(query).find(|it| it.0 == name).map(|it| it.1);
    let reply = |status: u16, body: Bytes| {
        let challenge = format!(r#"Bearer realm="http://{}/token",service="s""#, header("host"));
        let reply = Response::builder().status(status).header("WWW-Authenticate", challenge);
        reply.header("Location", "/v2/app/upload").body(Full::new(body)).unwrap()
    };
    if head.uri.path() == "/token" {
        let is_known = header("authorization") == "Basic bWU6cHc="
            || field("refresh_token").is_some_and(|token| token == "id");
        let token = json!({"access_token": field("scope").filter(|_| is_known)});
        return reply(if is_known { 200 } else { 401 }, token.to_string().into());
    }
    let action = match head.method.as_str() {
        "GET" | "HEAD" => "pull",
        "DELETE" => "delete",
        _ => "push",
    };
    if !header("authorization").contains(action) {
        return reply(401, Bytes::new());
    }
    let path = head.uri.path().trim_start_matches("/v2/app/");
    let mut contents = contents.lock();
    match head.method.as_str() {
        "POST" => reply(202, Bytes::new()),
        "PUT" => {
            let kind = if path == "upload" { "blobs" } else { "manifests" };
            contents.insert(format!("{kind}/{}", BlobId::of(&body).digest), body.clone());
            contents.insert(path.into(), body.clone());
            reply(201, Bytes::new())
        }
        "DELETE" => reply(contents.remove(path).map_or(404, |_| 202), Bytes::new()),
        _ => match contents.get(path) {
            Some(text) => reply(200, text.clone()),
            None => reply(404, r#"{"errors": [{"code": "MANIFEST_UNKNOWN"}]}"#.into()),
        },
    }
}

/// A repository in a new registry, for a user who has this entry in Docker's `config.json`.
async fn repository(login: Value) -> (Repository, tempfile::TempDir) {
    #[expect(deprecated, reason = "it is the provider that the binary installs")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(async move {
        let contents = Contents::default();
        while let Ok((client, _)) = listener.accept().await {
            let contents = contents.clone();
            let service = service_fn(move |request| {
                let response = respond(request, contents.clone());
                async { Ok::<_, Infallible>(response.await) }
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(client), service));
        }
    });
    let (dir, host) = (tempfile::tempdir().unwrap(), Host::from_env());
    let config = json!({"auths": {&address: login}});
    fs::write(dir.path().join("config.json"), config.to_string()).unwrap();
    host.set_var("DOCKER_CONFIG", dir.path().to_str());
    let log = Store::temporary().unwrap().log(&"app".into(), Source::Build);
    let scope = Scope::new(host, log);
    (Repository::new(Reference::parse(&format!("{address}/app")).unwrap(), Some(scope)), dir)
}

#[tokio::test]
async fn a_password_or_an_identity_token_buys_the_tokens_to_push_read_and_delete() {
    for login in [json!({"auth": "bWU6cHc="}), json!({"identitytoken": "id"})] {
        let (repository, _dir) = repository(login).await;
        assert_eq!(repository.manifest("one").await.unwrap(), None);

        let config = br#"{"config": {"Env": ["A=1"]}}"#;
        let id = BlobId::of(config);
        repository.push_blob(&id, &config[..]).await.unwrap();
        let descriptor =
            |id: &BlobId| json!({"mediaType": "", "digest": id.digest, "size": id.size});
        let image =
            json!({"schemaVersion": 2, "config": descriptor(&id), "layers": []}).to_string();
        let image_id = BlobId::of(image.as_bytes());
        repository.push_manifest("one", image.into()).await.unwrap();
        repository.tag(&image_id.digest, "two").await.unwrap();
        assert_eq!(repository.digest_of("two").await.unwrap().unwrap(), image_id.digest);

        let images = [(&id, "windows"), (&image_id, "linux")].map(|(id, os)| {
            let mut image = descriptor(id);
            image["platform"] = json!({"os": os, "architecture": "s390x"});
            image
        });
        let index = json!({"schemaVersion": 2, "manifests": images}).to_string();
        repository.push_manifest("all", index.into()).await.unwrap();
        assert_eq!(repository.config("all").await.unwrap()["config"]["Env"], json!(["A=1"]));

        repository.delete_manifest("two").await.unwrap();
        assert_eq!(repository.digest_of("two").await.unwrap(), None);
    }
}

#[tokio::test]
async fn a_refused_login_says_to_log_in() {
    for login in [json!({}), json!({"auth": "bWU6bm8="}), json!({"identitytoken": "old"})] {
        let (repository, _dir) = repository(login).await;
        let error = repository.push_blob(&BlobId::of(b"a"), &b"a"[..]).await.unwrap_err();
        assert!(error.to_string().contains("Try `docker login 127.0.0.1:"), "{error}");
    }
}

#[test]
fn only_loopback_and_private_hosts_may_use_plain_http() {
    for host in ["localhost", "a.localhost", "127.0.0.2", "10.1.2.3", "192.168.0.1", "[::1]"] {
        assert!(connection::is_private(host), "{host}");
    }
    for host in ["example.com", "localhost.example.com", "203.0.113.1", "[2001:db8::1]"] {
        assert!(!connection::is_private(host), "{host}");
    }
}
