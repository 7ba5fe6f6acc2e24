//! Opens connections to a server: directly, or through an HTTP, HTTPS or SOCKS5 proxy.

use base64::prelude::*;
use http::Uri;
use hyper_rustls::{ConfigBuilderExt, HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};
use url::Url;

pub type Dialer = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// As in Go, an HTTPS proxy is verified with the server's own `tls`, if that has any.
pub fn dialer(
    mut tcp: HttpConnector,
    proxy: Option<&Url>,
    tls: Option<&ClientConfig>,
) -> Result<Dialer, BoxError> {
    tcp.enforce_http(false);
    let plain =
        Dialer::new(tcp.clone().map_response(MaybeHttpsStream::Http).map_err(BoxError::from));
    let Some(proxy) = proxy else { return Ok(plain) };
    let address: Uri = proxy.as_str().parse()?;
    let (user, password) = (unescape(proxy.username()), unescape(proxy.password().unwrap_or("")));
    let name =
        format!("{}:{}", address.host().unwrap_or(""), proxy.port_or_known_default().unwrap_or(0));
    // Otherwise the proxy's failure would read as the server's.
    let blame = move |error: BoxError| {
        let error = anyhow::Error::from_boxed(error);
        BoxError::from(format!("through the proxy {name}: {}", error.root_cause()))
    };
    let to_proxy = match proxy.scheme() {
        "socks5" | "socks5h" => {
            let socks = SocksV5::new(address, tcp);
            let socks = if user.is_empty() { socks } else { socks.with_auth(user, password) };
            return Ok(Dialer::new(
                socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from).map_err(blame),
            ));
        }
        "http" => plain,
        "https" => {
            let tls = match tls {
                Some(tls) => tls.clone(),
                #[expect(deprecated, reason = "it takes the provider that the binary installs")]
                None => ClientConfig::builder().with_native_roots()?.with_no_client_auth(),
            };
            Dialer::new(HttpsConnector::from((tcp, tls)))
        }
        other => Err(format!("a proxy's scheme must be http, https or socks5, not {other}"))?,
    };
    let mut tunnel = Tunnel::new(address, to_proxy);
    if !user.is_empty() {
        let account = BASE64_STANDARD.encode(format!("{user}:{password}"));
        tunnel = tunnel.with_auth(format!("Basic {account}").parse()?);
    }
    Ok(Dialer::new(tunnel.map_err(BoxError::from).map_err(blame)))
}

/// Undoes a URL's percent-escapes.
fn unescape(text: &str) -> String {
    let literal = text.replace('+', "%2B").replace('&', "%26").replace('=', "%3D");
    url::form_urlencoded::parse(literal.as_bytes()).map(|(text, _)| text).collect()
}
