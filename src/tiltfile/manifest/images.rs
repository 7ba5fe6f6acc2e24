//! Where an object names images.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Manifest;
use crate::{
    formats::{jsonpath::Template, reference::Reference},
    model::SlotForm,
};

/// A place that the Tiltfile says holds an image.
pub struct Locator {
    text: String,
    path: Template,
    form: SlotForm,
}

impl Locator {
    pub fn new(path: String, form: SlotForm) -> Result<Self> {
        Ok(Self { path: Template::parse(&path)?, text: path, form })
    }
}

pub struct ImageUse {
    pub reference: Reference,
    pub pointer: String,
    pub form: SlotForm,
}

impl Manifest {
    /// The images that the object names. With `in_env`, that includes each environment variable
    /// whose value could be an image.
    pub fn images<'a>(
        &self,
        locators: impl Iterator<Item = &'a Locator>,
        in_env: bool,
    ) -> Result<Vec<ImageUse>> {
        let mut found = Vec::new();
        let mut add = |image: &str, pointer: String, form| {
            match Reference::parse(image) {
                Ok(reference) => found.push(ImageUse { reference, pointer, form }),
                Err(_) if form == SlotForm::Env => {}
                Err(_) if image.is_empty() => anyhow::bail!("{pointer} names no image"),
                Err(error) => return Err(error.context(pointer)),
            }
            Ok(())
        };
        if let Some(spec) = self.pod_spec() {
            for (pointer, container) in ["initContainers", "containers"]
                .into_iter()
                .flat_map(|list| self.items(format!("{spec}/{list}")))
            {
                add(text(&container["image"]), pointer.clone(), SlotForm::Container)?;
                for (pointer, variable) in self.items(format!("{pointer}/env")).filter(|_| in_env) {
                    add(text(&variable["value"]), pointer + "/value", SlotForm::Env)?;
                }
            }
            for (pointer, volume) in self.items(format!("{spec}/volumes")) {
                match text(&volume["image"]["reference"]) {
                    "" => {}
                    image => add(image, pointer + "/image", SlotForm::Volume)?,
                }
            }
        }
        for Locator { text: written, path, form } in locators {
            let pointers = path.pointers(&self.body);
            // As in Tilt, a path that can match many things may also match none.
            let may_miss = written.contains(['*', '?', ':']);
            ensure!(may_miss || !pointers.is_empty(), "the JSON path {written} is not found");
            for pointer in pointers {
                let value = self.body.pointer(&pointer).unwrap_or_default();
                let image = match form {
                    SlotForm::Fields { repo, tag } => {
                        value.is_object().then(|| match text(&value[tag]) {
                            "" => text(&value[repo]).to_owned(),
                            tag => format!("{}:{tag}", text(&value[repo])),
                        })
                    }
                    _ => value.as_str().map(str::to_owned),
                };
                let problem =
                    || format!("the JSON path {written} matches {value}, which is not an image");
                add(&image.with_context(problem)?, pointer, form.clone())?;
            }
        }
        // A locator may repeat another, or point into a container.
        let mut seen = std::collections::HashSet::new();
        found.retain(|found| match found.form {
            SlotForm::Container => seen.insert(format!("{}/image", found.pointer)),
            _ => seen.insert(found.pointer.clone()),
        });
        Ok(found)
    }

    fn items(&self, list: String) -> impl Iterator<Item = (String, &Value)> {
        let items = self.body.pointer(&list).and_then(Value::as_array).into_iter().flatten();
        items.enumerate().map(move |(index, item)| (format!("{list}/{index}"), item))
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
