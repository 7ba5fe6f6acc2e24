//! What the names of files, workloads and images suggest.

use std::path::Path;

use itertools::Itertools;

use crate::formats::reference::Reference;

const DEVELOPMENT: &str = "dev devel development local tilt kind minikube k3d";
const ELSEWHERE: &str =
    "prod production prd staging stage stg release qa uat test e2e ci preview gke eks aks";
/// Words that many names have, and that tell none apart.
const FILLERS: &str = "service svc app application server image deployment";

/// Official images that projects often run beside their own, or build on.
const OFFICIAL: &str = "adminer alpine busybox caddy cassandra centos consul couchdb debian \
    eclipse-mosquitto eclipse-temurin elasticsearch fedora golang gradle haproxy httpd influxdb \
    kibana mariadb maven memcached mongo mongo-express mysql nats neo4j nginx node openjdk php \
    postgres python rabbitmq redis registry ruby rust traefik ubuntu vault wordpress zookeeper";
/// Registries and accounts that hold only other people's images.
const PUBLISHERS: &str = "registry.k8s.io k8s.gcr.io mcr.microsoft.com docker.elastic.co apache \
    axllent bitnami bitnamilegacy brancz clickhouse cockroachdb confluentinc coreos curlimages \
    distroless dpage envoyproxy grafana hashicorp jaegertracing jetstack keycloak kubebuilder \
    localstack mailhog minio openzipkin otel pgvector postgis prom prometheus provectuslabs \
    redpandadata temporalio timescale valkey";

/// Where a file is meant to be used. The better for a Tiltfile, the smaller.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Development,
    General,
    Elsewhere,
}

impl Purpose {
    pub fn of(relative: impl AsRef<Path>) -> Self {
        let words = words(&relative.as_ref().to_string_lossy());
        let has = |known| words.iter().any(|word| is_among(word, known));
        match (has(DEVELOPMENT), has(ELSEWHERE)) {
            (true, false) => Self::Development,
            (_, true) => Self::Elsewhere,
            _ => Self::General,
        }
    }
}

pub fn is_among(word: &str, known: &str) -> bool {
    known.split(' ').any(|it| it == word)
}

pub fn words(name: &str) -> Vec<String> {
    let parts = name.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty());
    parts.map(str::to_lowercase).collect()
}

/// A name that suits an image, a Helm release, a Compose service and a resource.
pub fn slug(name: &str) -> String {
    let slug = words(name).into_iter().filter(|word| word.is_ascii()).join("-");
    if slug.is_empty() { "app".into() } else { slug }
}

/// The name of an image without its registry, account and tag.
pub fn last_part(image: &Reference) -> &str {
    image.path.rsplit('/').next().unwrap_or_default()
}

pub fn is_third_party(image: &Reference) -> bool {
    match image.path.split_once('/') {
        Some(("library", name)) => is_among(name, OFFICIAL),
        Some((account, _)) if is_among(account, PUBLISHERS) => true,
        _ => is_among(&image.domain, PUBLISHERS),
    }
}

/// Whether its tag names no release, as is usual for an image that is built on the spot.
pub fn is_unreleased(image: &Reference) -> bool {
    let is_floating = |tag: &str| tag == "latest" || is_among(tag, DEVELOPMENT);
    image.digest.is_none() && image.tag.as_deref().is_none_or(is_floating)
}

/// How well a label, such as the name of a Dockerfile's folder, fits a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    /// `api` and `api-worker`
    Part,
    /// `api` and `shop-api`
    Ending,
    /// `user` and `user-service`
    Nearly,
    /// `user_service` and `UserService`
    Same,
}

impl Likeness {
    pub fn of(label: &str, name: &str) -> Option<Self> {
        let (label, name) = (words(label), words(name));
        let telling = |words: &[String]| {
            let telling =
                words.iter().filter(|word| !is_among(word, FILLERS)).cloned().collect_vec();
            if telling.is_empty() { words.to_vec() } else { telling }
        };
        let (short_label, short_name) = (telling(&label), telling(&name));
        if label.is_empty() || name.is_empty() {
            None
        } else if label.concat() == name.concat() {
            Some(Self::Same)
        } else if short_label.concat() == short_name.concat() {
            Some(Self::Nearly)
        } else if name.ends_with(&label)
            || short_name.ends_with(&short_label)
            || short_label.ends_with(&short_name)
        {
            Some(Self::Ending)
        } else {
            short_label.iter().all(|word| name.contains(word)).then_some(Self::Part)
        }
    }
}
