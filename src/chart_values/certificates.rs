//! What kilter needs to know of PEM certificates and keys.

use std::time::SystemTime;

use itertools::Itertools;
use rustls::{
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use x509_cert::{Certificate, der::Decode, ext::pkix::SubjectAltName};

/// A key that is for none of the certificates among `all` may have encrypted data.
pub fn is_certificate_or_its_key(text: &str, all: &[String]) -> bool {
    let key = from_pem::<PrivateKeyDer>(text);
    let Some(key) = key.and_then(|key| any_supported_type(&key).ok()) else {
        return der(text).is_some();
    };
    let mut certificates = all.iter().filter_map(|it| der(it));
    certificates.any(|it| CertifiedKey::new(vec![it], key.clone()).keys_match().is_ok())
}

/// Whether `live` fits in the place of `rendered`: it is for the same names, and has not expired.
pub fn will_do_for(live: &str, rendered: &str) -> bool {
    let parse = |text| Certificate::from_der(&der(text)?).ok();
    let names = |certificate: &Certificate| {
        let signed = certificate.tbs_certificate();
        let others = signed.get_extension::<SubjectAltName>().ok().flatten();
        (signed.subject().clone(), signed.issuer().clone(), others)
    };
    // The last line shows how it is indented.
    let ends_alike = live.lines().skip(1).last() == rendered.lines().skip(1).last();
    ends_alike
        && parse(rendered).is_none_or(|rendered| {
            parse(live).is_some_and(|live| {
                let expiry = live.tbs_certificate().validity().not_after.to_unix_duration();
                names(&live) == names(&rendered)
                    && SystemTime::UNIX_EPOCH + expiry > SystemTime::now()
            })
        })
}

fn der(text: &str) -> Option<CertificateDer<'static>> {
    from_pem(text)
}

/// It may be indented in a config file, or quoted.
fn from_pem<T: PemObject>(text: &str) -> Option<T> {
    T::from_pem_slice(text.replace("\\n", "\n").lines().map(str::trim).join("\n").as_bytes()).ok()
}
