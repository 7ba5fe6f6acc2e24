//! `helm()`.

use std::{
    iter::repeat,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use itertools::izip;
use serde_json::Value as Json;
use starlark::values::Value;

use super::files::files_in;
use crate::{
    chart_values,
    formats::{text, yaml},
    k8s::manifest::unlist,
    model::Cmd,
    tiltfile::{
        language::{Blob, Builtin, Call, builtins},
        manifest::{self, Manifest},
        paths,
        wire::Stdouts,
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Renders a local Helm chart with `helm template`, and gives its manifests.
    ///
    /// A change to the chart or to a values file reloads the Tiltfile. The chart's tests are left out.
    /// A password or certificate that it generates keeps the value that it has in the cluster.
    ///
    /// ```python
    /// k8s_yaml(helm('charts/web', name='web', values=['dev.yaml'], set=['replicas=1']))
    /// ```
    function "helm" (
        "paths": PATH => "The chart's folder.",
        "name": STRING = "chart" => "The release's name.",
        "namespace": STRING = "" => "The release's namespace. Every object that names none gets it.",
        "values": TEXTS = [] => "Files of values. Later ones override earlier ones.",
        "set": TEXTS = [] => "Single values, each as `key=value`.",
        "kube_version": STRING = "" => "The version of Kubernetes that the templates see.",
        "skip_crds": BOOL = False => "Leaves out what is in the chart's `crds` folder.",
    ) -> "blob" = helm;
};

/// What errors call the rendered chart.
const SOURCE: &str = "helm's output";

fn helm<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let (session, chart) = (call.session(), call.arg("paths").path()?);
    session.reads.watch(&chart);
    ensure!(
        chart.is_dir(),
        "Could not read Helm chart directory {}: it must be a local folder with a Chart.yaml",
        chart.display()
    );
    let mut inputs = local_dependencies(&chart, &session.dir());
    inputs.extend(call.arg("values").texts()?.iter().map(|file| session.absolute(file)));
    inputs.iter().for_each(|path| session.reads.watch(path));
    inputs.push(chart.clone());

    let cmd = command(call, &chart)?;
    let mut files = inputs.iter().flat_map(|path| files_in(path, true).unwrap_or_default());
    let generates = files.any(|file| chart_values::may_generate(&file));
    let Stdouts { own, again, pinned } = session.render(&cmd, generates.then_some(chart))?;
    let text = without_tests(text::decode(&own, SOURCE)?);
    if let Some(again) = again {
        let [first, second, mut pinned] =
            [&own, &again, &pinned.unwrap_or_default()].map(|it| bodies(it));
        if pinned.len() != first.len() && first != second {
            pinned.clear();
            session.output.warn(format!(
                "{}: kilter keeps the values that this chart generates, but cannot tell when an edit \
                 changes how they are made, since the chart does not render without them",
                call.site()
            ));
        }
        let pinned = pinned.iter().chain(repeat(&Json::Null));
        let differences = izip!(&first, &second, pinned)
            .flat_map(|(first, second, pinned)| chart_values::differences(first, second, pinned));
        session.declared().generated.push(differences.collect());
    }

    let text = match call.arg("namespace").filled_str()? {
        Some(namespace) => in_namespace(manifest::parse(&text, SOURCE, &call.site())?, &namespace),
        None => text,
    };
    if text.contains("helm.sh/hook") {
        let manifests = manifest::parse(&text, SOURCE, &call.site()).unwrap_or_default();
        session.declared().charts.push(manifests.into_iter().map(|it| it.id).collect());
    }
    call.give(Blob::named(SOURCE, text))
}

/// Text that does not parse is no error here: the Tiltfile may still repair it, and otherwise `k8s_yaml`
/// refuses it.
fn bodies(rendered: &[u8]) -> Vec<Json> {
    let documents = yaml::decode_stream(&without_tests(&String::from_utf8_lossy(rendered)));
    documents.into_iter().flatten().flat_map(unlist).collect()
}

fn in_namespace(mut manifests: Vec<Manifest>, namespace: &str) -> String {
    for manifest in manifests.iter_mut().filter(|manifest| manifest.id.namespace.is_none()) {
        if let metadata @ (Json::Object(_) | Json::Null) = &mut manifest.body["metadata"] {
            metadata["namespace"] = namespace.into();
        }
    }
    manifest::encode(manifests.iter().map(|manifest| &manifest.body))
}

fn command(call: &Call, chart: &Path) -> Result<Cmd> {
    let release = call.arg("name").filled_str()?.unwrap_or("chart".into());
    let mut cmd = Cmd::new(["helm", "template", &release, &chart.to_string_lossy()])
        .in_dir(call.session().dir());
    let mut flag = |name: &str, values: Vec<String>| {
        cmd.argv.extend(values.into_iter().flat_map(|value| [name.into(), value]))
    };
    flag("--namespace", Vec::from_iter(call.arg("namespace").filled_str()?));
    flag("--kube-version", Vec::from_iter(call.arg("kube_version").filled_str()?));
    flag("--values", call.arg("values").texts()?);
    flag("--set", call.arg("set").texts()?);
    if !call.arg("skip_crds").bool()? {
        cmd.argv.push("--include-crds".into());
    }
    Ok(cmd)
}

/// The local charts that `requirements.yaml` names. Tilt looks for them beside the Tiltfile, and
/// Helm beside the chart.
fn local_dependencies(chart: &Path, tiltfile_dir: &Path) -> Vec<PathBuf> {
    let text = std::fs::read_to_string(chart.join("requirements.yaml")).unwrap_or_default();
    let documents = yaml::decode_stream(&text).unwrap_or_default();
    let dependencies =
        documents.iter().filter_map(|document| document["dependencies"].as_array()).flatten();
    let local = dependencies
        .filter_map(|dependency| dependency["repository"].as_str()?.strip_prefix("file://"));
    let candidates =
        local.flat_map(|path| [chart, tiltfile_dir].map(|base| paths::clean(&base.join(path))));
    candidates.filter(|path| path.join("Chart.yaml").exists()).collect()
}

fn without_tests(rendered: &str) -> String {
    let is_test = |line: &str| line.starts_with("# Source: ") && line.contains("/tests/");
    let kept: Vec<_> =
        rendered.split("---\n").filter(|document| !document.lines().any(is_test)).collect();
    kept.join("---\n")
}
