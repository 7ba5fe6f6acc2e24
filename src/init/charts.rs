//! Works out the releases of a Helm chart, each with its values.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::{
    manifests::Tool,
    names::{Purpose, is_among, is_third_party, last_part, slug, words},
    survey::{Survey, folder, name, read_yaml, yaml_stem},
};
use crate::formats::reference::Reference;

const THIS_MACHINE: &str = "local tilt kind minikube k3d";

/// Values that lie elsewhere are known by their keys. Unless the chart `is_alone`, they must also have
/// its name.
pub fn releases(chart: &Path, is_alone: bool, survey: &Survey) -> Vec<Tool> {
    let about = read_yaml(&chart.join("Chart.yaml"));
    if about["type"] == "library" {
        return Vec::new();
    }
    let defaults = read_yaml(&chart.join("values.yaml"));
    let programs = if is_alone { programs(chart, &defaults, survey) } else { Vec::new() };
    if programs.len() > 1 {
        return programs;
    }
    let own_name = slug(about["name"].as_str().unwrap_or(name(chart)));
    let is_for_development =
        |file: &&Path| match survey.above(file).find(|dir| survey.has(&dir.join("Chart.yaml"))) {
            Some(dir) => dir == chart && purpose_below(chart, file) == Purpose::Development,
            None => {
                purpose_below(&survey.root, file) == Purpose::Development
                    && (is_alone || release(file, survey) == own_name)
                    && fits(&read_yaml(file), &defaults)
            }
        };
    let values = values_files(survey).filter(is_for_development).map(Path::to_owned).next();
    let image = defaults["image"].get("repository");
    vec![Tool::Helm {
        release: own_name,
        needs_image: values.is_none() && image.is_some_and(|it| it.is_null() || it == ""),
        values,
    }]
}

/// The likeliest first. `dev` often means a cluster that a team shares, so `local` goes before it.
fn values_files(survey: &Survey) -> impl Iterator<Item = &Path> {
    let says_values = |name: &str| words(name).contains(&"values".into());
    let files = survey.named(|name| yaml_stem(name).is_some());
    let files = files.filter(|file| says_values(name(file)) || says_values(name(folder(file))));
    files.sorted_by_cached_key(|file| {
        let words = words(&survey.relative(file).to_string_lossy());
        (purpose_below(&survey.root, file), !words.iter().any(|word| is_among(word, THIS_MACHINE)))
    })
}

fn purpose_below(dir: &Path, file: &Path) -> Purpose {
    Purpose::of(file.strip_prefix(dir).unwrap_or(file))
}

/// Most of its keys are the chart's.
fn fits(values: &Value, defaults: &Value) -> bool {
    let keys = || values.as_object().into_iter().flatten();
    keys().filter(|(key, _)| defaults.get(key.as_str()).is_some()).count() * 2 > keys().count()
}

/// One chart often serves several programs. Each then has a values file that names its own image.
fn programs(chart: &Path, defaults: &Value, survey: &Survey) -> Vec<Tool> {
    let files = values_files(survey).filter(|file| {
        *file != chart.join("values.yaml")
            && !file.starts_with(chart.join("charts"))
            && purpose_below(&survey.root, file) != Purpose::Elsewhere
    });
    let found = files.filter_map(|file| Some((image(&read_yaml(file), defaults)?, file)));
    let found = found.map(|(image, file)| (release(file, survey), image, file));
    let found = found.unique_by(|it| it.0.clone()).unique_by(|it| it.1.clone());
    let tool = |(release, _, file): (String, String, &Path)| Tool::Helm {
        release,
        values: Some(file.to_owned()),
        needs_image: false,
    };
    found.map(tool).collect()
}

/// The name of the image that these values set, if they are for this chart.
fn image(values: &Value, defaults: &Value) -> Option<String> {
    let image = values["image"].get("repository").unwrap_or(&values["image"]);
    let image = Reference::parse(image.as_str()?).ok().filter(|it| !is_third_party(it))?;
    fits(values, defaults).then(|| last_part(&image).to_owned())
}

/// `api` for `values-api.yaml`, `api/values.dev.yaml` and `api/dev/values.yaml`.
fn release(file: &Path, survey: &Survey) -> String {
    let is_telling = |word: &String| word != "values" && Purpose::of(word) == Purpose::General;
    let names = yaml_stem(name(file)).into_iter().chain(survey.above(file).map(name));
    let mut names = names.map(|name| words(name).into_iter().filter(is_telling).join("-"));
    slug(&names.find(|name| !name.is_empty()).unwrap_or_default())
}
