//! Works out the releases of a Helm chart, each with its values.

use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::{
    manifests::Tool,
    names::{Purpose, is_third_party, last_part, slug, words},
    survey::{Survey, folder, name, read_yaml, yaml_stem},
};
use crate::formats::reference::Reference;

/// Values are taken to be for a chart by their keys, so that is tried only if it `is_alone`.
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
    let is_for_development = |file: &&Path| {
        folder(file) == chart && is_values(file) && Purpose::of(name(file)) == Purpose::Development
    };
    let values = survey.under(chart).find(is_for_development).map(Path::to_owned);
    let image = defaults["image"].get("repository");
    vec![Tool::Helm {
        release: slug(about["name"].as_str().unwrap_or(name(chart))),
        needs_image: values.is_none() && image.is_some_and(|it| it.is_null() || it == ""),
        values,
    }]
}

fn is_values(file: &Path) -> bool {
    let is_named = |stem| words(stem).contains(&"values".into()) || name(folder(file)) == "values";
    yaml_stem(name(file)).is_some_and(is_named)
}

/// One chart often serves several programs. Each then has a values file that names its own image.
fn programs(chart: &Path, defaults: &Value, survey: &Survey) -> Vec<Tool> {
    let is_given = |file: &&Path| {
        is_values(file)
            && *file != chart.join("values.yaml")
            && !file.starts_with(chart.join("charts"))
    };
    let files = survey.named(|_| true).filter(is_given);
    let files = files.map(|file| (Purpose::of(survey.relative(file)), file)).sorted();
    let files = files.filter(|(purpose, _)| *purpose != Purpose::Elsewhere);
    let found = files.filter_map(|(_, file)| Some((image(&read_yaml(file), defaults)?, file)));
    let found = found.map(|(image, file)| (release(file, survey), image, file));
    let found = found.unique_by(|it| it.0.clone()).unique_by(|it| it.1.clone());
    let tool = |(release, _, file): (String, String, &Path)| Tool::Helm {
        release,
        values: Some(file.to_owned()),
        needs_image: false,
    };
    found.map(tool).collect()
}

/// The name of the image that these values set, if most of their keys are the chart's.
fn image(values: &Value, defaults: &Value) -> Option<String> {
    let keys = values.as_object()?;
    let known = keys.keys().filter(|key| defaults.get(key).is_some()).count();
    let image = values["image"].get("repository").unwrap_or(&values["image"]);
    let image = Reference::parse(image.as_str()?).ok().filter(|it| !is_third_party(it))?;
    (known * 2 > keys.len()).then(|| last_part(&image).to_owned())
}

/// `api` for `values-api.yaml`, `api/values.dev.yaml` and `api/dev/values.yaml`.
fn release(file: &Path, survey: &Survey) -> String {
    let is_telling = |word: &String| word != "values" && Purpose::of(word) == Purpose::General;
    let names = yaml_stem(name(file)).into_iter().chain(survey.above(file).map(name));
    let mut names = names.map(|name| words(name).into_iter().filter(is_telling).join("-"));
    slug(&names.find(|name| !name.is_empty()).unwrap_or_default())
}
