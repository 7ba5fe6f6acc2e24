//! A company's servers, on loopback: a cluster that only notes who calls it, the OIDC issuer at the
//! same address, and a proxy. The rig's cluster takes neither client certificates nor OIDC.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use base64::prelude::*;
use parking_lot::Mutex;
use rustls::{
    RootCertStore, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::{Value, json};

use crate::project::Project;

/// Makes `key`, and the certificates `first` and `second`. Either serves as a CA, a server or a client.
const CERTIFICATES: &str = "set -e; cd ..; openssl genrsa -out key 2048
    printf 'subjectAltName=IP:127.0.0.1,DNS:api.localhost' >names
    for name in first second; do
        openssl req -new -key key -subj /CN=me | openssl x509 -req -sha256 -signkey key -extfile names -out $name
    done";

pub struct Company {
    pub port: u16,
    pub proxy_port: u16,
    pub seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
pub struct Seen {
    /// For each request to the cluster: its token, or else its certificate's name.
    pub callers: Vec<String>,
    /// The names of the certificates that came with those requests.
    pub certificates: Vec<String>,
    /// The issuer takes only the refresh token `refresh-<this>`.
    pub refreshes: u32,
    /// What each client of the proxy asked of it.
    pub tunnels: Vec<String>,
}

pub fn id_token(name: &str, seconds_left: i64) -> String {
    let claims = json!({"exp": jiff::Timestamp::now().as_second() + seconds_left});
    format!("{name}.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()))
}

impl Company {
    #[expect(deprecated, reason = "it is the provider that the binary installs")]
    pub fn start(project: &Project) -> Self {
        project.sh(CERTIFICATES).expect_code(0);
        let read = |name| CertificateDer::from_pem_file(project.scratch(name)).unwrap();
        let first = read("first");
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut roots = RootCertStore::empty();
        roots.add(first.clone()).unwrap();
        let clients = WebPkiClientVerifier::builder(roots.into()).allow_unauthenticated();
        let key = PrivateKeyDer::from_pem_file(project.scratch("key")).unwrap();
        let tls = ServerConfig::builder().with_client_cert_verifier(clients.build().unwrap());
        let tls = Arc::new(tls.with_single_cert(vec![first.clone()], key).unwrap());

        let seen = Arc::<Mutex<Seen>>::default();
        let port = listen(&seen, move |client, seen| {
            let port = client.local_addr()?.port();
            let mut client = StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), client);
            let (head, form) = request(&mut client)?;
            let certificate = client.conn.peer_certificates().map(|all| all[0] == first);
            let certificate = certificate.map(|is_first| if is_first { "first" } else { "second" });
            let (status, body) = seen.lock().answer(port, &head, &form, certificate);
            let (body, end) = (body.to_string(), "Connection: close\r\n\r\n");
            write!(client, "HTTP/1.1 {status} \r\nContent-Length: {}\r\n{end}{body}", body.len())
        });
        let proxy_port = listen(&seen, move |mut client, seen| {
            seen.lock().tunnels.push(request(&mut client)?.0);
            let server = TcpStream::connect(("127.0.0.1", port))?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let copy = |mut from: &TcpStream, mut to: &TcpStream| {
                let _ = io::copy(&mut from, &mut to);
                to.shutdown(Shutdown::Write)
            };
            thread::scope(|scope| {
                scope.spawn(|| copy(&client, &server));
                copy(&server, &client)
            })
        });
        Self { port, proxy_port, seen }
    }
}

impl Seen {
    fn answer(
        &mut self,
        port: u16,
        head: &str,
        form: &HashMap<String, String>,
        certificate: Option<&str>,
    ) -> (u16, Value) {
        let path = head.split(' ').nth(1).unwrap();
        match path {
            "/.well-known/openid-configuration" => {
                (200, json!({"token_endpoint": format!("https://127.0.0.1:{port}/token")}))
            }
            "/token" if !form.contains_key("client_id") => {
                (401, json!({"error": "invalid_client"}))
            }
            "/token" if form["refresh_token"] != format!("refresh-{}", self.refreshes) => {
                (400, json!({"error": "invalid_grant"}))
            }
            "/token" => {
                self.refreshes += 1;
                let id = id_token(&format!("id-{}", self.refreshes), 3600);
                (
                    200,
                    json!({"id_token": id, "refresh_token": format!("refresh-{}", self.refreshes)}),
                )
            }
            _ => {
                let token =
                    head.split_once("Bearer ").and_then(|it| it.1.split(['.', '\r']).next());
                self.callers.push(token.or(certificate).unwrap_or_default().into());
                self.certificates.extend(certificate.map(String::from));
                (if path == "/version" { 200 } else { 403 }, json!({}))
            }
        }
    }
}

fn listen(
    seen: &Arc<Mutex<Seen>>,
    serve: impl Fn(TcpStream, &Mutex<Seen>) -> io::Result<()> + Clone + Send + 'static,
) -> u16 {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), seen.clone());
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (serve, seen) = (serve.clone(), seen.clone());
            thread::spawn(move || serve(client, &seen));
        }
    });
    port
}

/// Its head, and its body as a form.
fn request(client: impl Read) -> io::Result<(String, HashMap<String, String>)> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while client.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    client.read_exact(&mut body)?;
    Ok((head, url::form_urlencoded::parse(&body).into_owned().collect()))
}
