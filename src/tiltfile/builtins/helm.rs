//! `helm()`.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde_json::Value as Json;
use starlark::values::Value;

use super::files::files_in;
use crate::{
    chart_values,
    formats::{text, yaml},
    model::Cmd,
    tiltfile::{
        language::{Blob, Builtin, Call, builtins},
        manifest::{self, Manifest},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Renders a local Helm chart with `helm template`, and gives its manifests.
    ///
    /// A change to the chart or to a values file reloads the Tiltfile. The chart's tests are left out.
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
/// How the names of template functions start, if they give something new each time.
const UNSTABLE_FUNCTIONS: [&str; 14] = [
    "randA",
    "randNumeric",
    "randBytes",
    "randInt",
    "shuffle",
    "uuidv4",
    "genCA",
    "genPrivateKey",
    "genSelfSignedCert",
    "genSignedCert",
    "bcrypt",
    "htpasswd",
    "encryptAES",
    "now",
];
const MAX_UNPACKED_CHART_BYTES: u64 = 100 << 20;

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
    let (rendered, again) = session.render(&cmd, inputs.iter().any(|path| may_generate(path)))?;
    let text = without_tests(text::decode(&rendered, SOURCE)?);
    // Text that does not parse is no error here: the Tiltfile may still repair it, and otherwise
    // `k8s_yaml` refuses it.
    let parse = |text: &str| manifest::parse(text, SOURCE, &call.site()).unwrap_or_default();
    if let Some(again) = again {
        let (first, second) = (parse(&text), parse(&without_tests(text::decode(&again, SOURCE)?)));
        let differences = first
            .iter()
            .zip(&second)
            .flat_map(|(a, b)| chart_values::differences(&a.body, &b.body));
        session.declared().generated.push(differences.collect());
    }

    let text = match call.arg("namespace").filled_str()? {
        Some(namespace) => in_namespace(manifest::parse(&text, SOURCE, &call.site())?, &namespace),
        None => text,
    };
    if text.contains("helm.sh/hook") {
        session.declared().charts.push(parse(&text).into_iter().map(|it| it.id).collect());
    }
    call.give(Blob::named(SOURCE, text))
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

/// Whether anything at or under `path`, packed charts included, calls an unstable function.
fn may_generate(path: &Path) -> bool {
    files_in(path, true).unwrap_or_default().iter().any(|file| {
        let mut bytes = std::fs::read(file).unwrap_or_default();
        if file.extension().is_some_and(|extension| extension == "tgz") {
            let packed = std::mem::take(&mut bytes);
            _ = flate2::read::GzDecoder::new(&*packed)
                .take(MAX_UNPACKED_CHART_BYTES)
                .read_to_end(&mut bytes);
        }
        let text = String::from_utf8_lossy(&bytes);
        let actions = text.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());
        let mut words = actions.flat_map(|action| action.split(|c: char| !c.is_alphanumeric()));
        words.any(|word| UNSTABLE_FUNCTIONS.iter().any(|start| word.starts_with(start)))
    })
}
