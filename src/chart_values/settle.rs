//! Choosing each generated value: the live one where there is one, and else the rendered one.
//!
//! A chart's objects may belong to several resources, which are deployed in any order. Each makes
//! the same choice, whichever of the others have been applied since.

use std::{collections::BTreeMap, sync::Arc};

use base64::prelude::*;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{certificates, field::decode, recall::recall};
use crate::model::*;

/// Marks a Secret whose values could not be made again.
const GENERATED: &str = "kilter.dev/generated";
/// A digest of all the certificates and keys that were applied together.
const CERTIFICATES: &str = "kilter.dev/certificates";
/// By field, how its kept values were made.
pub const GENERATORS_NOTE: &str = "kilter.dev/generators";

pub struct Settled {
    generated: Arc<Generated>,
    texts: Vec<String>,
}

/// Of a live object.
pub fn holds_generated_values(live: &Value) -> bool {
    !live["metadata"]["annotations"][GENERATED].is_null()
}

impl Settled {
    /// `live` has an object for each holder, or null. A bcrypt hash takes tens of milliseconds.
    pub fn new(generated: Arc<Generated>, live: &[Value]) -> Self {
        let values = &generated.values;
        let mut found: Vec<Option<String>> = vec![None; values.len()];
        for (holder, live) in generated.holders.iter().zip(live) {
            for field in &holder.fields {
                let Some(text) = field.at.read(live) else { continue };
                for (index, value) in recall(&field.pieces, values, &text) {
                    found[index].get_or_insert_with(|| value.to_owned());
                }
            }
        }
        // A value that no live object holds as it is may be inside an encoded one.
        for (index, value) in values.iter().enumerate() {
            if let Role::Base64 { before, of, after } = &value.role
                && let Some(decoded) = found[index].as_deref().and_then(decode)
            {
                let pieces =
                    [Piece::Fixed(before.clone()), Piece::Value(*of), Piece::Fixed(after.clone())];
                let inside = recall(&pieces, values, &decoded).remove(of).map(String::from);
                found[*of] = found[*of].take().or(inside);
            }
        }
        let keep_certificates = are_one_set(&generated, &found, live);
        let mut texts = (values.iter().zip(&found))
            .map(|(value, found)| match value.role {
                Role::Fresh => &value.text,
                Role::Certificate if !keep_certificates => &value.text,
                _ => found.as_ref().unwrap_or(&value.text),
            })
            .cloned()
            .collect_vec();
        let is_checksum = |index: &usize| matches!(values[*index].role, Role::Checksum { .. });
        for index in (0..values.len()).sorted_by_key(is_checksum) {
            if let Some(derived) = derive(&values[index], &texts[index], &texts) {
                texts[index] = derived;
            }
        }
        Self { generated, texts }
    }

    pub fn is_for(&self, object: &Object) -> bool {
        object.generated.as_ref().is_some_and(|it| Arc::ptr_eq(it, &self.generated))
    }

    /// Puts the chosen values into an object's manifest.
    pub fn fill(&self, id: &ObjectId, body: &mut Value) {
        let fields = self.generated.fields_of(id);
        for field in fields {
            field.at.write(body, &field.text(|index| &self.texts[index]));
        }
        let mut roles = fields.iter().flat_map(GeneratedField::values);
        let holds_certificate = roles.any(|it| self.generated.values[it].role == Role::Certificate);
        let mut annotate = |name: &str, value: String| {
            if body["metadata"].is_object()
                && let all @ (Value::Object(_) | Value::Null) = &mut body["metadata"]["annotations"]
            {
                all[name] = value.into();
            }
        };
        // One with a generated name is replaced by another at each load.
        if id.kind == "Secret" && fields.iter().all(|field| field.at.steps != ["metadata", "name"])
        {
            annotate(GENERATED, "true".into());
        }
        let generators = self.generated.generators_of(id);
        if !generators.is_empty() {
            annotate(GENERATORS_NOTE, json!(generators).to_string());
        }
        if holds_certificate {
            annotate(CERTIFICATES, set_digest(&self.generated, |index| &self.texts[index]));
        }
    }

    /// The same, for telling whether pods must restart: what is never kept is left out.
    pub fn fill_lasting(&self, id: &ObjectId, body: &mut Value) {
        let lasts = |index| self.lasts(index);
        for field in self.generated.fields_of(id) {
            field
                .at
                .write(body, &field.steady_text(|it| if lasts(it) { &self.texts[it] } else { "" }));
        }
    }

    /// Whether a value is of a kind that is kept from one render to the next.
    fn lasts(&self, index: usize) -> bool {
        self.generated.values[index].role != Role::Fresh
    }

    /// Of the object's values that are kept. It changes when one is renewed.
    pub fn digest(&self, id: &ObjectId) -> String {
        let values = self.generated.fields_of(id).iter().flat_map(GeneratedField::values);
        let kept = values.filter(|index| self.lasts(*index));
        sha256(&kept.map(|index| &self.texts[index]).join(""))
    }

    /// Whether an object has these very values, apart from those that are never kept.
    pub fn is_held_by(&self, id: &ObjectId, body: &Value) -> bool {
        self.generated.fields_of(id).iter().all(|field| {
            let mut kept = field.values().filter(|index| self.lasts(*index));
            // A config is cut down to the keys that are read.
            field.at.read(body).is_none_or(|text| kept.all(|it| text.contains(&self.texts[it])))
        })
    }

    /// The object's fields that keep a live password, key or time.
    pub fn kept(&self, id: &ObjectId) -> Vec<String> {
        let is_kept = |index: usize| {
            let value = &self.generated.values[index];
            value.role == Role::Independent && self.texts[index] != value.text
        };
        let fields = self.generated.fields_of(id).iter().filter(|it| it.values().any(is_kept));
        fields.map(|field| field.at.steps.join(".")).sorted().collect()
    }

    /// Each value of a Secret: its name, its key, and its text as rendered and as chosen.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &str, String, String)> {
        let secrets = self.generated.holders.iter().filter(|holder| holder.id.kind == "Secret");
        secrets.flat_map(move |holder| {
            holder.fields.iter().filter_map(move |field| {
                let key = field.at.steps.get(1).filter(|_| field.at.steps[0] == "data")?;
                let rendered = field.text(|index| &self.generated.values[index].text);
                Some((&*holder.id.name, &**key, rendered, field.text(|index| &self.texts[index])))
            })
        })
    }
}

impl Generated {
    /// Leaves only the fixed text in an object's manifest, which is the same in every render.
    pub fn blank(&self, id: &ObjectId, body: &mut Value) {
        self.fields_of(id)
            .iter()
            .for_each(|field| field.at.write(body, &field.steady_text(|_| "")));
    }

    /// Whether the text around the generated values of a live object is as the chart has it now.
    pub fn could_give(&self, id: &ObjectId, live: &Value) -> bool {
        self.fields_of(id).iter().all(|field| {
            field.at.read(live).is_some_and(|text| {
                let found = recall(&field.pieces, &self.values, &text);
                field.text(|index| found.get(&index).copied().unwrap_or_default()) == text
            })
        })
    }

    /// A field whose live value the chart would now make in another way. Adding a value to a field is no
    /// such edit, and neither is taking one out.
    pub fn edited_field(&self, id: &ObjectId, live: &Value) -> Option<String> {
        let note = live["metadata"]["annotations"][GENERATORS_NOTE].as_str()?;
        let earlier: BTreeMap<String, Vec<String>> = serde_json::from_str(note).ok()?;
        let has_more = |some: &[String], others: &[String]| {
            let others = others.iter().counts();
            some.iter().counts().iter().any(|(it, count)| others.get(it) < Some(count))
        };
        let is_edited = |(field, now): &(String, Vec<String>)| {
            earlier.get(field).is_some_and(|then| has_more(now, then) && has_more(then, now))
        };
        self.generators_of(id).into_iter().find(is_edited).map(|(field, _)| field)
    }

    /// Of the fields that hold what may be kept as it is.
    fn generators_of(&self, id: &ObjectId) -> BTreeMap<String, Vec<String>> {
        let is_kept = |index: usize| {
            matches!(self.values[index].role, Role::Independent | Role::Base64 { .. })
        };
        let fields = self.fields_of(id).iter();
        let fields = fields.filter(|it| !it.generators.is_empty() && it.values().any(is_kept));
        fields.map(|field| (field.at.steps.join("."), field.generators.clone())).collect()
    }

    fn fields_of(&self, id: &ObjectId) -> &[GeneratedField] {
        self.holders.iter().find(|holder| holder.id == *id).map_or(&[], |holder| &holder.fields)
    }
}

/// Whether the live certificates are all there, still right, and were made together.
fn are_one_set(generated: &Generated, found: &[Option<String>], live: &[Value]) -> bool {
    let mut pairs = generated.values.iter().zip(found);
    let digest = set_digest(generated, |index| found[index].as_deref().unwrap_or_default());
    let mut marks =
        live.iter().filter_map(|it| it["metadata"]["annotations"][CERTIFICATES].as_str());
    marks.all(|mark| mark == digest)
        && pairs.all(|(value, found)| {
            value.role != Role::Certificate
                || found.as_ref().is_some_and(|it| certificates::will_do_for(it, &value.text))
        })
}

fn set_digest<'a>(generated: &Generated, text: impl Fn(usize) -> &'a str) -> String {
    let members = generated.values.iter().positions(|value| value.role == Role::Certificate);
    sha256(&members.map(text).sorted().join(""))
}

/// What a value must be to match the others. `None` if `current` will do.
fn derive(value: &GeneratedValue, current: &str, texts: &[String]) -> Option<String> {
    match &value.role {
        Role::Independent | Role::Certificate | Role::Fresh => None,
        Role::Base64 { before, of, after } => {
            Some(BASE64_STANDARD.encode([&**before, &texts[*of], after].concat()))
        }
        Role::Sha256(of) => Some(sha256(&texts[*of])),
        Role::Bcrypt(of) if bcrypt::verify(&texts[*of], current).unwrap_or(false) => None,
        Role::Bcrypt(of) => {
            // With the rendered salt, so that every resource gets the same hash.
            let rendered: bcrypt::HashParts = value.text.parse().ok()?;
            let (cost, salt) = (rendered.get_cost(), rendered.get_salt_raw());
            let hash = bcrypt::hash_with_salt(&texts[*of], cost, salt).ok()?;
            Some(hash.format_for_version(bcrypt::Version::TwoA))
        }
        Role::Checksum { of, rest } => {
            let digest = sha256(&of.iter().map(|of| &texts[*of]).chain([rest]).join("\0"));
            Some(digest.chars().cycle().take(value.text.len()).collect())
        }
    }
}

pub(super) fn sha256(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    format!("{:02x}", digest.as_ref().iter().format(""))
}
