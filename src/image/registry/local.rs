//! Registries on this machine.

use std::{net::IpAddr, sync::LazyLock, time::Duration};

use http::header::ACCEPT;
use url::Url;

use super::ANY_MANIFEST;
use crate::formats::reference::Reference;

/// It loads no certificates, which would take longer than many requests.
static CLIENT: LazyLock<Option<reqwest::Client>> = LazyLock::new(|| {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    client.redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(1)).build().ok()
});

/// Whether this image's registry is on this machine.
pub fn holds(image: &Reference) -> bool {
    let url = Url::parse(&format!("http://{}", image.domain));
    let host = url.as_ref().ok().and_then(Url::host_str).unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

/// Asks in one request, where Docker makes five. `None` proves nothing: the registry may want TLS
/// or a login.
pub async fn digest_of(image: &Reference) -> Option<String> {
    let Reference { domain, path, tag, .. } = Some(image).filter(|image| holds(image))?;
    let url = format!("http://{domain}/v2/{path}/manifests/{}", tag.as_deref().unwrap_or("latest"));
    let reply =
        CLIENT.as_ref()?.head(url).header(ACCEPT, ANY_MANIFEST.join(", ")).send().await.ok()?;
    let digest =
        reply.headers().get("Docker-Content-Digest").filter(|_| reply.status().is_success());
    Some(digest?.to_str().ok()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_local() {
        let is_local = |image| holds(&Reference::parse(image).unwrap());
        assert!(
            ["localhost:5000/a", "127.0.0.1/a", "[::1]:1/a", "k3d.localhost/a"].map(is_local)
                == [true; 4]
        );
        assert!(
            ["a", "10.0.0.1:5000/a", "localhost.example.com/a", "registry:5000/a"].map(is_local)
                == [false; 4]
        );
    }
}
