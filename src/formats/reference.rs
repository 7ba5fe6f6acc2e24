//! Image references, by Docker's rules.

use std::fmt;

use anyhow::{Result, ensure};

const HUB: &str = "docker.io";
const MAX_PATH: usize = 255;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    /// `docker.io` if none was written.
    pub domain: String,
    /// With `library/` for an official image.
    pub path: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self> {
        let (rest, digest) = match text.split_once('@') {
            Some((rest, digest)) => (rest, Some(digest)),
            None => (text, None),
        };
        let (name, tag) = match rest.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
            _ => (rest, None),
        };
        let (domain, path) = match name.split_once('/') {
            Some(("index.docker.io", path)) => (HUB, path),
            Some((first, path)) if names_a_host(first) => (first, path),
            _ => (HUB, name),
        };
        let invalid = "invalid reference format";
        ensure!(
            !path.contains(char::is_uppercase),
            "{invalid}: the repository name in {text:?} must be lowercase"
        );
        ensure!(is_domain(domain) && is_path(path), "{invalid}: {text:?}");
        ensure!(path.len() <= MAX_PATH, "{invalid}: a name has at most {MAX_PATH} characters");
        ensure!(tag.is_none_or(is_tag), "{invalid}: the tag in {text:?}");
        ensure!(digest.is_none_or(is_digest), "{invalid}: the digest in {text:?}");
        ensure!(!is_id(text), "{invalid}: {text:?} is an image ID");
        let library = if domain == HUB && !path.contains('/') { "library/" } else { "" };
        Ok(Self {
            domain: domain.to_owned(),
            path: format!("{library}{path}"),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
        })
    }

    /// The name in its short form, without tag or digest. `Display` adds those.
    pub fn name(&self) -> String {
        match self.path.split_once('/') {
            Some(("library", name)) if is_id(name) => format!("{}/{}", self.domain, self.path),
            Some(("library", name)) if self.is_on_hub() && !name.contains('/') => name.to_owned(),
            Some((first, _)) if self.is_on_hub() && !names_a_host(first) => self.path.clone(),
            _ => format!("{}/{}", self.domain, self.path),
        }
    }

    /// The name and tag as containerd keeps them, with nothing left out.
    pub fn in_full(&self) -> String {
        format!("{}/{}:{}", self.domain, self.path, self.tag.as_deref().unwrap_or("latest"))
    }

    pub fn is_on_hub(&self) -> bool {
        self.domain == HUB
    }

    pub fn same_name(&self, other: &Self) -> bool {
        self.domain == other.domain && self.path == other.path
    }

    /// The same name with this tag, and no digest.
    pub fn with_tag(&self, tag: &str) -> Result<Self> {
        ensure!(is_tag(tag), "{tag:?} is not a valid image tag");
        Ok(Self { tag: Some(tag.to_owned()), digest: None, ..self.clone() })
    }
}

fn names_a_host(first: &str) -> bool {
    first == "localhost" || first.contains(['.', ':']) || first.contains(char::is_uppercase)
}

// These are not regular expressions, since compiling those would be a fifth of a small load.
fn is_domain(domain: &str) -> bool {
    let is_port = |port: &str| is_made_of(port, |c| c.is_ascii_digit());
    let host = domain.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(domain, |it| it.0);
    let is_label = |label: &str| {
        is_made_of(label, |c| c.is_ascii_alphanumeric() || c == '-')
            && label.trim_matches('-') == label
    };
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(address) => is_made_of(address, |c| c.is_ascii_hexdigit() || c == ':'),
        None => host.split('.').all(is_label),
    }
}

fn is_path(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_separator =
        |gap: &str| matches!(gap, "." | "_" | "/" | "__") || gap.chars().all(|c| c == '-');
    path.starts_with(is_plain) && path.ends_with(is_plain) && path.split(is_plain).all(is_separator)
}

fn is_digest(digest: &str) -> bool {
    digest.split_once(':').is_some_and(|(algorithm, hash)| {
        matches!((algorithm, hash.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && is_made_of(hash, |c| matches!(c, '0'..='9' | 'a'..='f'))
    })
}

fn is_made_of(text: &str, is_allowed: fn(char) -> bool) -> bool {
    !text.is_empty() && text.chars().all(is_allowed)
}

fn is_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name())?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_name_is_never_shortened_to_what_reads_as_an_id() {
        let name = format!("docker.io/library/{}", "a".repeat(64));
        assert_eq!(Reference::parse(&name).unwrap().to_string(), name);
    }

    #[test]
    fn names_are_normalised_and_shortened() {
        for (text, domain, path, short) in [
            ("web", HUB, "library/web", "web"),
            ("index.docker.io/library/web:v1", HUB, "library/web", "web:v1"),
            ("team/web", HUB, "team/web", "team/web"),
            ("localhost/web", "localhost", "web", "localhost/web"),
            ("localhost:5000", HUB, "library/localhost", "localhost:5000"),
            ("host:5000/a/b__c:V_1", "host:5000", "a/b__c", "host:5000/a/b__c:V_1"),
            ("[::1]:5000/web", "[::1]:5000", "web", "[::1]:5000/web"),
        ] {
            let parsed = Reference::parse(text).unwrap();
            assert_eq!((&*parsed.domain, &*parsed.path), (domain, path));
            assert_eq!(parsed.to_string(), short);
        }
    }

    #[test]
    fn malformed_references_are_refused() {
        let id = "a".repeat(64);
        for text in ["", "Web", "a b", "a//b", "a:", "a:-x", "a@sha256:12", "-a", "a/", "$X", &id] {
            assert!(Reference::parse(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn domains_and_paths_follow_dockers_grammar() {
        let whole = |pattern: &str| regex::Regex::new(&format!("^({pattern})$")).unwrap();
        let label = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?";
        let domain = whole(&format!(r"({label}(\.{label})*|\[[a-fA-F0-9:]+\])(:[0-9]+)?"));
        let path = whole("[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*");
        let (pieces, mut random) =
            (Vec::from_iter("aa11Z-._/:[]é".chars()), fastrand::Rng::with_seed(1));
        for _ in 0..30_000 {
            let text: String =
                (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(is_domain(&text), domain.is_match(&text), "{text}");
            assert_eq!(is_path(&text), path.is_match(&text), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_short_form_means_the_same(
            text in "(docker.io/|library/)?[a-c.:/_é]{1,8}(@sha256:a{64})?"
        ) {
            if let Ok(parsed) = Reference::parse(&text) {
                prop_assert_eq!(Reference::parse(&parsed.to_string()).unwrap(), parsed);
            }
        }
    }
}
