//! Kubernetes YAML, and how to read it.

use anyhow::{Context, Result, bail, ensure};
use starlark::values::Value;

use super::phrases::{
    API_VERSION_PATTERN, KIND_PATTERN, NAME_PATTERN, NAMESPACE_PATTERN, POD_READINESS,
};
use crate::{
    model::SlotForm,
    tiltfile::{
        declared::KindRule,
        language::{Arg, Blob, Builtin, Call, builtins},
        manifest::{self, Locator, Manifest, Selector},
    },
};

const MANIFESTS: &str = "Files of YAML or JSON, or blobs such as `helm` and `local` give. A string always names one file.";
const IMAGE_PATHS: &str = "The fields that hold an image, as JSONPaths such as `{.spec.image}`.";

pub static BUILTINS: &[Builtin] = builtins! {
    /// Deploys Kubernetes objects. Each workload becomes a resource, with the Services that select it.
    ///
    /// The other objects form the resource `uncategorized`. A change to a file reloads the Tiltfile.
    ///
    /// ```python
    /// k8s_yaml(['k8s/web.yaml', 'k8s/db.yaml'])
    /// ```
    action "k8s_yaml" (
        "yaml": SOURCES => MANIFESTS,
        "allow_duplicates": BOOL = False => "Accepts an object that has been given before, and keeps both.",
    ) = k8s_yaml;
    /// Splits manifests into two blobs: the objects that match every filter, and the rest.
    ///
    /// A regular expression ignores case, and may match any part. So `Service` also matches
    /// `ServiceAccount`, and `^Service$` does not.
    ///
    /// ```python
    /// jobs, rest = filter_yaml('all.yaml', kind='^Job$')
    /// ```
    function "filter_yaml" (
        "yaml": SOURCES => MANIFESTS,
        "labels": MAP = None => "Labels that the object must have.",
        "name": STRING = "" => NAME_PATTERN,
        "namespace": STRING = "" => NAMESPACE_PATTERN,
        "kind": STRING = "" => KIND_PATTERN,
        "api_version": STRING = "" => API_VERSION_PATTERN,
    ) -> "tuple" = filter_yaml;
    /// Makes the objects of a custom kind into workloads, and says where they name their images.
    ///
    /// ```python
    /// k8s_kind('^Function$', image_json_path='{.spec.image}')
    /// ```
    action "k8s_kind" (
        "kind": STRING => KIND_PATTERN,
        "*": ANY => "",
        "image_json_path": STRINGS = [] => IMAGE_PATHS,
        "api_version": STRING = "" => API_VERSION_PATTERN,
        "image_object": DICT = _ => "For an image whose repository and tag are two fields: a dict of `json_path`, `repo_field` and `tag_field`. It cannot be given with `image_json_path`.",
        "pod_readiness": TEXT = "" => POD_READINESS,
    ) = k8s_kind;
    /// Says where some objects name their images, which makes them workloads.
    ///
    /// It needs at least one of `kind`, `name` and `namespace`.
    action "k8s_image_json_path" (
        "paths": STRINGS => IMAGE_PATHS,
        "api_version": STRING = "" => API_VERSION_PATTERN,
        "kind": STRING = "" => KIND_PATTERN,
        "name": STRING = "" => NAME_PATTERN,
        "namespace": STRING = "" => NAMESPACE_PATTERN,
    ) = |c| {
        let patterns = patterns(c)?;
        ensure!(
            patterns[1..].iter().any(|text| !text.is_empty()),
            "at least one of kind, name, or namespace must be specified"
        );
        add_rule(c, patterns, c.arg("paths").many(Arg::locator)?, None)
    };
};

impl Arg<'_, '_> {
    fn locator(self) -> Result<Locator> {
        Locator::new(self.str()?, SlotForm::Path)
    }

    fn object_locator(self) -> Result<Locator> {
        let mut fields = self.map()?;
        match ["json_path", "repo_field", "tag_field"].map(|key| fields.remove(key)) {
            [Some(path), Some(repo), Some(tag)] if fields.is_empty() => {
                Locator::new(path, SlotForm::Fields { repo, tag })
            }
            _ => Err(self.invalid("needs exactly the keys json_path, repo_field and tag_field")),
        }
    }
}

fn manifests(call: &Call) -> Result<Vec<Manifest>> {
    let (session, site) = (call.session(), call.site());
    let parsed = call.arg("yaml").many(|source| match source.blob() {
        Some(blob) => manifest::parse(blob.text()?, &blob.source, &site),
        None => {
            let path = source.path()?;
            manifest::parse(&session.reads.text(&path)?, &session.show(&path), &site)
        }
    })?;
    Ok(parsed.into_iter().flatten().collect())
}

fn k8s_yaml(call: &Call) -> Result<()> {
    let manifests = manifests(call)?;
    call.session()
        .output
        .add_secrets(manifests.iter().flat_map(|manifest| manifest::secret_values(&manifest.body)));
    let starts_with_file =
        call.arg("yaml").many(Ok)?.first().is_some_and(|first| first.blob().is_none());
    ensure!(starts_with_file || !manifests.is_empty(), "Empty YAML passed to k8s_yaml");
    let allow_duplicates = call.arg("allow_duplicates").bool()?;
    let mut declared = call.session().declared();
    for Manifest { id, site, origin, .. } in &manifests {
        if let Some(first) = declared.first_declared.insert(id.clone(), site.clone())
            && !allow_duplicates
        {
            bail!(
                "{origin}: Duplicate YAML: {} {}, first registered at {first}.\n\
                 To keep both, call k8s_yaml(..., allow_duplicates=True)",
                id.kind,
                id.name
            );
        }
    }
    declared.manifests.extend(manifests);
    Ok(())
}

/// The four patterns of a selector. One that the builtin has no parameter for is empty.
fn patterns(call: &Call) -> Result<[String; 4]> {
    let [api_version, kind, name, namespace] =
        ["api_version", "kind", "name", "namespace"].map(|name| {
            if call.builtin.param_names().any(|param| param == name) {
                call.arg(name).str()
            } else {
                Ok(String::new())
            }
        });
    Ok([api_version?, kind?, name?, namespace?])
}

fn filter_yaml<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (selector, labels) = (Selector::new(&patterns(call)?)?, call.arg("labels").map()?);
    let has_labels = |manifest: &Manifest| {
        labels.iter().all(|(key, value)| manifest.body["metadata"]["labels"][key] == *value)
    };
    let (selected, mut rest): (Vec<_>, Vec<_>) =
        manifests(call)?.into_iter().partition(|manifest| selector.matches(manifest));
    let (matching, unlabelled): (Vec<_>, Vec<_>) = selected.into_iter().partition(has_labels);
    rest.extend(unlabelled);
    let blob = |manifests: Vec<Manifest>| {
        let text = manifest::encode(manifests.iter().map(|manifest| &manifest.body));
        Blob::named("filter_yaml's output", text)
    };
    call.give((blob(matching), blob(rest)))
}

fn k8s_kind(call: &Call) -> Result<()> {
    let mut locators = call.arg("image_json_path").many(Arg::locator)?;
    if let Some(object) = call.arg("image_object").optional(Arg::object_locator)? {
        ensure!(locators.is_empty(), "Cannot specify both image_json_path and image_object");
        locators.push(object);
    }
    add_rule(call, patterns(call)?, locators, call.arg("pod_readiness").pod_readiness()?)
}

/// What is given replaces what an earlier call with the same selector gave.
fn add_rule(
    call: &Call,
    patterns: [String; 4],
    locators: Vec<Locator>,
    pod_readiness: Option<crate::model::PodReadiness>,
) -> Result<()> {
    let selector = Selector::new(&patterns).context("invalid selector")?;
    let mut declared = call.session().declared();
    let rule = declared.kinds.entry(patterns).or_insert(KindRule {
        selector,
        locators: Vec::new(),
        pod_readiness,
    });
    rule.pod_readiness = pod_readiness.or(rule.pod_readiness);
    if !locators.is_empty() {
        rule.locators = locators;
    }
    Ok(())
}
