//! What a built image is called, on this machine and in the cluster.

use anyhow::{Context, Result};

use crate::{
    formats::reference::Reference,
    model::{BuiltImage, Registry},
};

pub struct ImageNames {
    declared: String,
    pub local: Reference,
    in_cluster: Reference,
    /// Tells apart the images that share one repository.
    tag_prefix: String,
}

impl ImageNames {
    pub fn new(declared: &str, registry: Option<&Registry>) -> Result<Self> {
        let original = Reference::parse(declared)?;
        let name = original.name();
        let single_name = registry.and_then(|registry| registry.single_name.clone());
        let last_part = name.rsplit('/').next().unwrap_or_default();
        let tag_prefix = single_name.as_ref().map(|_| format!("{last_part}-")).unwrap_or_default();
        let (local, in_cluster) = match registry {
            None => (original.clone(), original),
            Some(Registry { host, host_from_cluster, .. }) => {
                let cluster_host = host_from_cluster.as_ref().unwrap_or(host);
                // Both names must end alike, or the cluster would pull what was never pushed.
                let path = match name.strip_prefix(&format!("{host}/")) {
                    Some(path) => path.to_owned(),
                    None => single_name.unwrap_or_else(|| name.replace(['/', ':', '@'], "_")),
                };
                let under = |host| {
                    let renamed = Reference::parse(&format!("{host}/{path}"));
                    renamed.with_context(|| format!("cannot put {name} in the registry {host}"))
                };
                (under(host)?, under(cluster_host)?)
            }
        };
        Ok(Self { declared: declared.to_owned(), local, in_cluster, tag_prefix })
    }

    pub fn tagged(&self, tag: &str) -> Result<BuiltImage> {
        let tag = format!("{}{tag}", self.tag_prefix);
        Ok(BuiltImage {
            name: self.declared.clone(),
            local: self.local.with_tag(&tag)?.to_string(),
            in_cluster: self.in_cluster.with_tag(&tag)?.to_string(),
        })
    }
}

/// The tag of the image with this ID. An identical image gets the same one, and causes no rollout.
pub fn content_tag(id: &str) -> String {
    format!("tilt-{:.16}", id.trim_start_matches("sha256:"))
}

pub fn is_content_tag(tag: &str) -> bool {
    let is_id = |id: &str| id.len() == 16 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    tag.rsplit_once("tilt-").is_some_and(|(_, id)| is_id(id))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(declared: &str, from_cluster: Option<&str>, single: Option<&str>) -> [String; 2] {
        let registry = Registry {
            host: "localhost:5000".into(),
            host_from_cluster: from_cluster.map(Into::into),
            single_name: single.map(Into::into),
        };
        let built = ImageNames::new(declared, Some(&registry)).unwrap().tagged("t").unwrap();
        [built.local, built.in_cluster]
    }

    #[test]
    fn a_registry_renames_the_image() {
        assert_eq!(names("gcr.io/a/b:v1", None, None), ["localhost:5000/gcr.io_a_b:t"; 2]);
        assert_eq!(names("localhost:5000/a/b", None, None), ["localhost:5000/a/b:t"; 2]);
        assert_eq!(names("a/web", None, Some("all")), ["localhost:5000/all:web-t"; 2]);
    }

    #[test]
    fn the_cluster_pulls_the_repository_that_was_pushed() {
        for declared in ["web", "localhost:5000/web"] {
            let both = names(declared, Some("reg:5000"), None);
            assert_eq!(both, ["localhost:5000/web:t", "reg:5000/web:t"]);
        }
    }
}
