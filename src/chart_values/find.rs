//! Finding a chart's generated values in the objects that reach `k8s_yaml`, and how they are related.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::{
    Difference, certificates,
    field::{decode, text_pairs},
    pin,
    settle::sha256,
    split::Values,
};
use crate::model::*;

/// bcrypt reads no further.
const LONGEST_PASSWORD: usize = 72;
/// A shorter value may be in another, or be all hex digits, by chance.
const SHORTEST_TELLING: usize = 8;

/// For each object, the values of the chart that it holds some of. A Tiltfile may have renamed or
/// moved it since the render, so it is known by what it holds.
pub fn find(
    charts: &[Vec<Difference>],
    objects: &[(&ObjectId, &Value)],
) -> Vec<Option<Arc<Generated>>> {
    let mut found: Vec<Option<_>> = vec![None; objects.len()];
    for differences in charts {
        let holds = |body: &Value, it: &Difference| {
            body["kind"] == it.kind && it.at.read(body).as_ref() == Some(&it.first)
        };
        let mut held: Vec<_> = ((0..objects.len()).cartesian_product(differences))
            .filter(|(object, difference)| holds(objects[*object].1, difference))
            .map(|(object, difference)| (object, difference.clone()))
            .collect();
        let mut edited = edited_copies(differences, objects);
        edited.retain(|(object, copy)| {
            found[*object].is_none()
                && held.iter().all(|it| (it.0, &it.1.at) != (*object, &copy.at))
        });
        held.extend(edited);
        // Short ones first, so that a password is known before the URL that holds it is cut up.
        held.sort_by_key(|(_, difference)| difference.first.len());
        let mut values = Values::default();
        let fields = held.into_iter().map(|(object, difference)| {
            let Difference { at, first, second, pinned, .. } = difference;
            let generators = pinned.as_deref().map(pin::generators).unwrap_or_default();
            let hashed =
                pinned.filter(|_| first.contains("$2a$")).map_or("".into(), |it| sha256(&it));
            let pieces = values.split(&first, &second);
            (object, GeneratedField { at, pieces, generators, hashed })
        });
        let (indices, holders): (Vec<_>, Vec<_>) = (fields.into_group_map().into_iter())
            .sorted_by_key(|(object, _)| (objects[*object].0.kind != "Secret", *object))
            .map(|(object, fields)| (object, Holder { id: objects[object].0.clone(), fields }))
            .unzip();
        values.add_encoded();
        let texts = values.0.into_iter().map(|(first, _)| first).collect_vec();
        let chart = Chart { texts: &texts, holders: &holders, objects };
        let value = |(index, text): (usize, &String)| GeneratedValue {
            text: text.clone(),
            role: chart.role(index),
        };
        let mut values = texts.iter().enumerate().map(value).collect_vec();
        // A checksum of what is made anew each time would restart its pods each time.
        let fresh = values.iter().positions(|value| value.role == Role::Fresh).collect_vec();
        for value in &mut values {
            if let Role::Checksum { of, .. } = &mut value.role {
                of.retain(|index| !fresh.contains(index));
            }
        }
        let generated = Arc::new(Generated { values, holders });
        indices.into_iter().for_each(|object| found[object] = Some(generated.clone()));
    }
    found
}

/// The strings that hold one of a chart's values, whatever a Tiltfile has made of the text around it.
/// Each has its object's index, and what it would have been in the second render.
fn edited_copies(
    differences: &[Difference],
    objects: &[(&ObjectId, &Value)],
) -> Vec<(usize, Difference)> {
    let mut values = Values::default();
    for Difference { first, second, .. } in differences.iter().sorted_by_key(|it| it.first.len()) {
        values.split(first, second);
    }
    values.0.retain(|(first, _)| first.len() >= SHORTEST_TELLING);
    let mut copies = Vec::new();
    for (object, (_, body)) in objects.iter().enumerate().filter(|_| !values.0.is_empty()) {
        for mut text in text_pairs(body, body) {
            text.second = values.0.iter().fold(text.second, |text, (a, b)| text.replace(a, b));
            copies.extend((text.first != text.second).then_some((object, text)));
        }
    }
    copies
}

struct Chart<'a> {
    texts: &'a [String],
    holders: &'a [Holder],
    objects: &'a [(&'a ObjectId, &'a Value)],
}

impl Chart<'_> {
    fn role(&self, index: usize) -> Role {
        let text = &self.texts[index];
        let uses = (self.holders.iter())
            .flat_map(|holder| holder.fields.iter().map(move |field| (holder, field)))
            .filter(|(_, field)| field.values().contains(&index))
            .collect_vec();
        let others = || self.texts.iter().enumerate().filter(|(other, _)| *other != index);
        let is_hex = text.len() >= SHORTEST_TELLING && text.bytes().all(|b| b.is_ascii_hexdigit());
        let is_only_under = |step: &str| {
            let is_under = |field: &GeneratedField| field.at.steps.iter().any(|it| it == step);
            !uses.is_empty() && uses.iter().all(|(_, field)| is_under(field))
        };
        let encodes = |decoded: String| {
            others().filter(|(_, it)| it.len() >= SHORTEST_TELLING).find_map(|(of, other)| {
                let (before, after) = decoded.split_once(other)?;
                Some(Role::Base64 { before: before.into(), of, after: after.into() })
            })
        };

        if uses.iter().any(|(_, field)| field.at.steps == ["metadata", "name"]) {
            Role::Fresh
        } else if certificates::is_certificate_or_its_key(text, self.texts) {
            Role::Certificate
        } else if text.starts_with("$2") && text.parse::<bcrypt::HashParts>().is_ok() {
            let mut passwords = others().filter(|(_, it)| it.len() <= LONGEST_PASSWORD);
            let hashed = passwords.find(|(_, it)| bcrypt::verify(it, text).unwrap_or(false));
            hashed.map_or(Role::Fresh, |(of, _)| Role::Bcrypt(of))
        } else if let Some((of, _)) = others().find(|(_, it)| is_hex && sha256(it) == *text) {
            Role::Sha256(of)
        } else if is_hex && is_only_under("metadata") {
            self.checksum(&uses.iter().map(|(holder, _)| &holder.id).collect_vec())
        } else if is_only_under("metadata") && is_only_under("template") {
            // This is how a chart asks for new pods at each deploy.
            Role::Fresh
        } else {
            decode(text).and_then(encodes).unwrap_or(Role::Independent)
        }
    }

    /// What a checksum was taken of is lost in the render. It is taken to be the ConfigMaps and
    /// Secrets that its objects name, or all of the chart's if none of those is generated.
    fn checksum(&self, users: &[&ObjectId]) -> Role {
        let users = self.objects.iter().filter(|(id, _)| users.contains(id));
        let users = users.map(|(_, body)| body["spec"].to_string()).join("");
        let holder = |id: &ObjectId| self.holders.iter().find(|holder| holder.id == *id);
        let configs = self.objects.iter().filter(|(id, _)| id.is_config());
        let (mut read, others): (Vec<_>, Vec<_>) =
            configs.partition(|(id, _)| users.contains(&format!("\"{}\"", id.name)));
        if read.iter().all(|(id, _): &&(_, _)| holder(id).is_none()) {
            read.extend(others.into_iter().filter(|(id, _): &&(_, _)| holder(id).is_some()));
        }
        let (mut of, mut rest) = (Vec::new(), String::new());
        for (id, body) in read {
            let mut body = Value::clone(body);
            let fields = holder(id).into_iter().flat_map(|holder| &holder.fields);
            for field in fields.sorted_by_key(|field| &field.at.steps) {
                field.at.write(&mut body, &field.steady_text(|_| ""));
                of.extend(field.values());
            }
            rest += &body.to_string();
        }
        Role::Checksum { of, rest: sha256(&rest) }
    }
}
