//! Carries out the `v1alpha1` calls, which `api_table` lists.
//!
//! A call's arguments are deserialized into the struct of `model::v1alpha1` that has those fields.

use anyhow::{Result, anyhow, ensure};
use serde::{
    Deserializer,
    de::{
        DeserializeOwned, Error as _, IntoDeserializer, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use starlark::values::{Value, dict::AllocDict};

use super::api_table::{OBJECTS, PARTS};
use crate::{
    formats::yaml,
    model::v1alpha1::*,
    tiltfile::{
        api,
        declared::DeclaredObject,
        language::{Arg, Call, Fit, Param, Shape},
    },
};

#[derive(serde::Deserialize)]
pub struct ConfigMapParams {
    #[serde(default)]
    pub data: TextMap,
}

const METADATA: [&str; 3] = ["name", "labels", "annotations"];
/// A Tiltfile gives these fields of a probe inside its `handler`.
const HANDLER: [&str; 3] = ["exec", "httpGet", "tcpSocket"];

fn given<'v, 'c>(call: &Call<'v, 'c>) -> impl Iterator<Item = Arg<'v, 'c>> {
    call.builtin.param_names().map(|name| call.arg(name)).filter(|arg| arg.is_given())
}

fn read<T: DeserializeOwned>(call: &Call, wanted: impl Fn(&str) -> bool) -> Result<T> {
    let args = given(call).filter(|arg| wanted(arg.name)).map(|arg| (arg.name, arg.any()));
    let dict = call.heap.alloc(AllocDict(args));
    let read = T::deserialize(ArgReader(call.wrap("", Some(dict))))?;
    given(call).filter(|arg| wanted(arg.name)).for_each(|arg| note_refusals_inside(call, arg));
    Ok(read)
}

/// Some parameter of this name. Those that differ between kilter and Tilt have names of their own.
fn field(name: &str) -> Option<&'static Param<'static>> {
    OBJECTS.iter().chain(PARTS).flat_map(|builtin| builtin.params).find(|param| param.name == name)
}

/// The field's parameter, if only kilter takes this value for it.
fn tolerant_field(name: &str, value: Value) -> Option<&'static Param<'static>> {
    field(name).filter(|param| param.fit(Shape::of(value)) == Fit::OnlyKilter)
}

/// A plain dict can stand for a part, and then no call has checked its fields.
fn note_refusals_inside(call: &Call, arg: Arg) {
    match Shape::of(arg.any()) {
        Shape::Dict => {
            for (name, inner) in arg.entries().unwrap_or_default() {
                if let Some(param) = tolerant_field(&name, inner.any()) {
                    call.refused_by_tilt(param.refusal(inner.type_name()));
                } else if name == "handler" && arg.name == "readiness_probe" {
                    call.refused_by_tilt("a probe's \"handler\"".into());
                }
                note_refusals_inside(call, inner);
            }
        }
        Shape::List | Shape::Tuple => {
            arg.list(Ok).into_iter().flatten().for_each(|item| note_refusals_inside(call, item));
        }
        _ => {}
    }
}

/// What Tilt's validation refuses, and kilter's lets pass.
fn invalid_in_tilt(spec: &Spec) -> Option<&'static str> {
    match spec {
        Spec::UIButton(button) => {
            let mut lists = button.inputs.iter().filter_map(|input| input.choice.given());
            lists.any(|list| list.choices.is_empty()).then_some("an input with no choices")
        }
        Spec::KubernetesApply(apply) => {
            apply.apply_cmd.given()?.args.is_empty().then_some("an \"apply_cmd\" with no args")
        }
        Spec::ExtensionRepo(repo) => (repo.url.starts_with("file://")
            && !repo.git_subpath.is_empty())
        .then_some("a \"git_subpath\" in a file:// repository"),
        _ => None,
    }
}

pub fn object<T: DeserializeOwned>(call: &Call, spec: fn(T) -> Spec) -> Result<()> {
    let metadata = read(call, |name| METADATA.contains(&name))?;
    let spec = spec(read(call, |name| !METADATA.contains(&name))?);
    if let Some(refusal) = invalid_in_tilt(&spec) {
        call.refused_by_tilt(refusal.into());
    }
    let object = api::resolved(Declaration { metadata, spec }, &call.session().dir())?;
    let new = DeclaredObject { declaration: object.clone(), site: call.site(), is_loaded: false };
    let objects = &mut call.session().declared().api_objects;
    let first = &objects.entry(object.key()).or_insert(new).declaration;
    ensure!(
        *first == object,
        "{} {:?} is already registered, as:\n{}",
        first.kind(),
        first.name(),
        yaml::encode(&first.to_json())
    );
    Ok(())
}

/// A part is a dict of what it was given, with its paths made absolute where it is called.
pub fn part<'v, T: DeserializeOwned>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    read::<T>(call, |_| true)?;
    let mut fields = Vec::new();
    for arg in given(call) {
        let value = match tolerant_field(arg.name, arg.any()) {
            // This call has had the warning, so whatever takes the part must not find it again.
            Some(_) if arg.any().is_none() => continue,
            Some(_) => call.heap.alloc(arg.list(|item| Ok(item.any()))?),
            None if ArgReader(arg).is_path() => call.heap.alloc(ArgReader(arg).text()?),
            None => arg.any(),
        };
        fields.push((arg.name, value));
    }
    call.give(AllocDict(fields))
}

/// Lets serde read an argument as the type that a field has.
#[derive(Clone, Copy)]
struct ArgReader<'v, 'c>(Arg<'v, 'c>);

impl ArgReader<'_, '_> {
    fn is_path(self) -> bool {
        matches!(self.0.name, "dir" | "base_path" | "watched_paths")
    }

    fn text(self) -> Result<String> {
        match self.0.name {
            _ if self.is_path() => Ok(self.0.path()?.to_string_lossy().into()),
            "timeout" => self.0.duration().and(self.0.str()),
            "since_time" | "start_after" => Err(self.0.invalid("a Tiltfile cannot set a time")),
            _ => self.0.str(),
        }
    }

    fn items(self) -> Result<Vec<Self>> {
        if self.is_path() {
            return self.0.one_or_list(|item| Ok(Self(item)));
        }
        // A list of strings may hold blobs.
        self.0.list(|item| match item.blob() {
            Some(_) => Ok(Self(item.part(item.heap.alloc(item.text()?)))),
            None => Ok(Self(item)),
        })
    }

    /// A dict's entries under their names in JSON: `component_id` is `componentID`.
    fn fields(self, known: &'static [&'static str]) -> Result<Vec<(&'static str, Self)>> {
        let own = known.strip_prefix(&HANDLER).filter(|rest| !rest.is_empty());
        let mut fields = Vec::new();
        for (key, arg) in self.0.entries()? {
            let unexpected = || anyhow!("Unexpected attribute name: {key}");
            let reader = Self(Arg { name: field(&key).ok_or_else(unexpected)?.name, ..arg });
            if key == "handler" && own.is_some() {
                fields.extend(reader.fields(&HANDLER)?);
                continue;
            }
            let joined = key.replace('_', "");
            let known = own.unwrap_or(known).iter().find(|it| it.eq_ignore_ascii_case(&joined));
            fields.push((*known.ok_or_else(unexpected)?, reader));
        }
        Ok(fields)
    }
}

fn for_serde<T>(result: Result<T>) -> Result<T, Error> {
    result.map_err(|error| Error::custom(format_args!("{error:#}")))
}

impl<'de> Deserializer<'de> for ArgReader<'_, '_> {
    type Error = Error;

    /// Only the two words for a boolean input may be `None`.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0.name {
            "true_string" | "false_string" if self.0.any().is_none() => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(for_serde(self.0.bool())?)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_i32(for_serde(self.0.int())?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(for_serde(self.items())?.into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(for_serde(self.0.map())?.into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_map(MapDeserializer::new(for_serde(self.fields(known))?.into_iter()))
    }

    /// Every other field is text.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(for_serde(self.text())?)
    }

    forward_to_deserialize_any! {
        i8 i16 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for ArgReader<'_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
