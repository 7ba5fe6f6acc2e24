//! What is changed in a manifest before it is applied.

use anyhow::{Context, Result};
use base64::prelude::*;
use serde_json::Value;

use super::{Deployment, configs};
use crate::{
    formats::reference::Reference,
    k8s::manifest::{self, MANAGED_BY, TEMPLATE_HASH, is_a, set},
    model::{ImageSlot, Object, SlotForm},
};

/// Changes when a ConfigMap or Secret that the pod reads at its start does.
pub const CONFIG_HASH: &str = "kilter.dev/config-hash";
/// A built image's tag never moves, and the image may exist only on the node.
const PULL_POLICY: &str = "IfNotPresent";

impl Deployment<'_> {
    pub(super) fn prepare(&self, object: &Object) -> Result<Value> {
        let mut body = object.body.clone();
        for slot in &object.image_slots {
            self.inject(slot, &mut body)?;
        }
        label(object, &mut body);
        if is_a(&object.id, "Secret") {
            encode_string_data(&mut body);
        }
        let builds_images = !self.built.is_empty();
        if builds_images && is_a(&object.id, "StatefulSet") {
            // Otherwise a pod that never gets ready is never replaced by its fix.
            set(&mut body, &["spec", "podManagementPolicy"], "Parallel");
        }
        let pointer = manifest::template_pointer(&object.id);
        if let Some(template) = pointer.and_then(|pointer| body.pointer_mut(pointer)) {
            if builds_images {
                avoid_pulls(template);
            }
            if self.restart_on_config
                && let Some(hash) = configs::hash(object, self.configs)
            {
                set(template, &["metadata", "annotations", CONFIG_HASH], hash);
            }
            if object.id.kind != "Pod" {
                let hash = manifest::digest(template.clone());
                set(template, &["metadata", "labels", TEMPLATE_HASH], hash);
            }
        }
        Ok(body)
    }

    /// What the cluster calls the image of that name.
    pub(super) fn reference(&self, name: &str) -> Result<&str> {
        let built = self.built.iter().find(|built| built.name == name);
        Ok(&built.with_context(|| format!("the image {name} has not been built"))?.in_cluster)
    }

    fn inject(&self, slot: &ImageSlot, body: &mut Value) -> Result<()> {
        let reference = self.reference(&slot.image)?;
        let place = body.pointer_mut(&slot.pointer);
        let place = place.with_context(|| format!("nothing is at {}", slot.pointer))?;
        match &slot.form {
            SlotForm::Container => {
                set(place, &["image"], reference);
                let image = self.images.iter().find(|image| image.name == slot.image);
                if let Some(command) = image.and_then(|image| image.entrypoint.clone()) {
                    set(place, &["command"], command);
                }
                if let Some(args) = image.and_then(|image| image.container_args.clone()) {
                    set(place, &["args"], args);
                }
            }
            SlotForm::Volume => {
                set(place, &["reference"], reference);
                set(place, &["pullPolicy"], PULL_POLICY);
            }
            SlotForm::Env => *place = reference.into(),
            SlotForm::Path => {
                *place = reference.into();
                let (parent, _) = slot.pointer.rsplit_once('/').unwrap_or_default();
                if let Some(policy) = body.pointer_mut(&format!("{parent}/imagePullPolicy")) {
                    *policy = PULL_POLICY.into();
                }
            }
            SlotForm::Fields { repo, tag } => {
                let reference = Reference::parse(reference)?;
                set(place, &[repo], reference.name());
                // An image that was built in the cluster keeps its tag, and only its digest changes.
                let digest =
                    reference.digest.map(|digest| format!("@{digest}")).unwrap_or_default();
                set(place, &[tag], reference.tag.unwrap_or_else(|| "latest".into()) + &digest);
            }
        }
        Ok(())
    }
}

/// Labels the object and its templates. Volume claims stay as written, since they cannot change.
fn label(object: &Object, body: &mut Value) {
    if is_a(&object.id, "PersistentVolumeClaim") {
        return;
    }
    let (key, value) = MANAGED_BY;
    let job_template = is_a(&object.id, "CronJob").then_some("/spec/jobTemplate");
    for pointer in [Some(""), job_template, manifest::template_pointer(&object.id)] {
        if let Some(labelled) = pointer.and_then(|pointer| body.pointer_mut(pointer)) {
            set(labelled, &["metadata", "labels", key], value);
        }
    }
    if manifest::is_built_in(&object.id) {
        relabel_selectors(body, is_a(&object.id, "Service"));
    }
}

/// A selector that names the label, often with the value `Helm`, must go on matching.
fn relabel_selectors(value: &mut Value, plain_selector: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| relabel_selectors(item, false)),
        Value::Object(fields) => {
            for (name, field) in fields {
                let selects = name == "matchLabels" || (plain_selector && name == "selector");
                match field.get_mut(MANAGED_BY.0) {
                    Some(label) if selects => *label = MANAGED_BY.1.into(),
                    _ if name == "volumeClaimTemplates" => {}
                    _ => relabel_selectors(field, plain_selector),
                }
            }
        }
        _ => {}
    }
}

fn avoid_pulls(template: &mut Value) {
    for list in ["/spec/initContainers", "/spec/containers"] {
        if let Some(Value::Array(containers)) = template.pointer_mut(list) {
            for container in containers {
                set(container, &["imagePullPolicy"], PULL_POLICY);
            }
        }
    }
}

/// Moves a Secret's `stringData` into `data`, as the server does, so that the two can be compared.
pub fn encode_string_data(secret: &mut Value) {
    let Some(plain) = secret["stringData"].as_object().cloned() else { return };
    if plain.values().all(|value| value.is_string() || value.is_null()) {
        for (key, value) in plain {
            let encoded = BASE64_STANDARD.encode(value.as_str().unwrap_or_default());
            set(secret, &["data", &key], encoded);
        }
        secret.as_object_mut().map(|fields| fields.shift_remove("stringData"));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::model::*;

    fn prepared(body: Value, slots: &[(&str, SlotForm)]) -> Value {
        let slot = |(pointer, form): &(&str, SlotForm)| ImageSlot {
            image: "web".into(),
            pointer: (*pointer).into(),
            form: form.clone(),
        };
        let image_slots = slots.iter().map(slot).collect();
        let object = Object { id: manifest::id_of(&body), body, image_slots, ..<_>::default() };
        let image = Image {
            name: "web".into(),
            build: Build::Docker(Box::default()),
            bases: Vec::new(),
            deployed: true,
            is_passed_on: false,
            watch: FileSet::default(),
            live_update: None,
            entrypoint: Some(vec!["serve".into()]),
            container_args: None,
        };
        let in_cluster = "registry:5000/web:tilt-1".into();
        let deployment = Deployment {
            spec: &Kubernetes::default(),
            images: &[Arc::new(image)],
            built: &[BuiltImage { name: "web".into(), local: String::new(), in_cluster }],
            force: false,
            configs: &[],
            is_ci: false,
            restart_on_config: true,
            options: &Options::default(),
        };
        deployment.prepare(&object).unwrap()
    }

    #[test]
    fn a_workload_gets_its_image_labels_and_hash() {
        let by_helm = json!({MANAGED_BY.0: "Helm"});
        let claims = json!([{"metadata": {"name": "data"}}]);
        let body = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": {
            "selector": {"matchLabels": by_helm},
            "volumeClaimTemplates": claims,
            "template": {
                "metadata": {"labels": by_helm},
                "spec": {"containers": [{"image": "web", "args": ["-v"]}, {"image": "proxy"}]},
            },
        }});
        let spec =
            &prepared(body, &[("/spec/template/spec/containers/0", SlotForm::Container)])["spec"];
        let expected = json!([
            {"image": "registry:5000/web:tilt-1", "command": ["serve"], "args": ["-v"],
             "imagePullPolicy": "IfNotPresent"},
            {"image": "proxy", "imagePullPolicy": "IfNotPresent"},
        ]);
        assert_eq!(spec["template"]["spec"]["containers"], expected);
        let labels = &spec["template"]["metadata"]["labels"];
        assert_eq!(labels[MANAGED_BY.0], "tilt");
        assert_eq!(labels[TEMPLATE_HASH].as_str().unwrap().len(), 20);
        assert_eq!(spec["selector"]["matchLabels"], json!({MANAGED_BY.0: "tilt"}));
        assert_eq!(spec["volumeClaimTemplates"], claims);
        assert_eq!(spec["podManagementPolicy"], "Parallel");
    }

    #[test]
    fn a_custom_resource_gets_its_images_where_they_were_found() {
        let body = json!({"apiVersion": "example.com/v1", "kind": "Deployment", "spec": {
            "template": {"image": "web", "imagePullPolicy": "Always"},
            "parts": {"repo": "web"},
        }});
        let fields = SlotForm::Fields { repo: "repo".into(), tag: "tag".into() };
        let slots = [("/spec/template/image", SlotForm::Path), ("/spec/parts", fields)];
        let expected = json!({
            "template": {"image": "registry:5000/web:tilt-1", "imagePullPolicy": "IfNotPresent"},
            "parts": {"repo": "registry:5000/web", "tag": "tilt-1"},
        });
        assert_eq!(prepared(body, &slots)["spec"], expected);
    }

    #[test]
    fn a_manifest_of_the_wrong_shape_is_left_for_the_server_to_refuse() {
        let spec = json!({"template": {"metadata": {"labels": []}, "spec": {"containers": [1]}}});
        let body = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": "x", "spec": spec});
        assert_eq!(prepared(body.clone(), &[]), body);
    }
}
