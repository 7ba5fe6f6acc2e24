//! Reads `kilter.yaml`: what Tilt lacks, kept out of the Tiltfile so that it stays portable.

mod file;
mod forwards;
mod keys;
#[cfg(test)]
mod schema;
#[cfg(test)]
mod tests;
mod values;

use std::{io::Read, path::Path};

use crate::{
    formats::text,
    model::{FileRead, Kind, Name, Plan, Resource, Seen, Settings, suggestion},
};

const FILE: &str = "kilter.yaml";
const MAX_BYTES: u64 = 4 << 20;

/// The settings beside a Tiltfile, or the defaults if there are none, and what to watch for them.
/// Errors name the line.
pub fn read(project: &Path, plan: Option<&Plan>) -> (Result<Settings, String>, FileRead) {
    let path = project.join(FILE);
    let mut bytes = Vec::new();
    let read =
        std::fs::File::open(&path).and_then(|it| it.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    let (settings, seen) = match read {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            (Ok(Settings::default()), Seen::Missing)
        }
        Err(error) => (Err(format!("{FILE}: {error}")), Seen::Since(jiff::Timestamp::now())),
        Ok(size) if size as u64 > MAX_BYTES => {
            (Err(format!("{FILE} is larger than 4 MiB")), Seen::Since(jiff::Timestamp::now()))
        }
        Ok(_) => (
            text::decode(&bytes, FILE)
                .map_err(|it| it.to_string())
                .and_then(|text| parse(text, plan)),
            Seen::Content(blake3::hash(&bytes).into()),
        ),
    };
    (settings, FileRead { path, seen })
}

fn parse(text: &str, plan: Option<&Plan>) -> Result<Settings, String> {
    let file = file::parse(text)?;
    let settings = file.resolve()?;
    plan.map(|plan| file.check_keys(plan)).transpose()?;
    // An extension's resources and images are not known until it has loaded.
    let is_extension =
        |resource: &std::sync::Arc<Resource>| matches!(resource.kind, Kind::Tiltfile(_));
    if let Some(plan) = plan.filter(|plan| !plan.resources.iter().any(is_extension)) {
        let names = plan.resources.iter().map(|resource| resource.name.clone());
        settings.check_resources(&names.chain([Name::tiltfile()]).collect::<Vec<_>>())?;
        file.check_shared_objects(plan)?;
        let images = plan.resources.iter().flat_map(|resource| &resource.images);
        file.check_images(&images.map(|image| &**image).collect::<Vec<_>>())?;
    }
    Ok(settings)
}

/// The members of a profile.
pub fn profile<'a>(settings: &'a Settings, name: &str) -> Result<&'a [Name], String> {
    settings.profiles.get(name).map(Vec::as_slice).ok_or_else(|| {
        let nearest = suggestion(name, settings.profiles.keys().map(String::as_str));
        format!("{FILE} has no profile named {name:?}{nearest}")
    })
}
