//! `v1alpha1`: objects of Tilt's API, and their parts.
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

use crate::{
    formats::yaml,
    model::v1alpha1::*,
    tiltfile::{
        api,
        declared::DeclaredObject,
        language::{Arg, Builtin, Call},
    },
};

macro_rules! builtins {
    (objects { $($object:literal $fields:literal $spec:expr,)* } parts { $($part:literal $params:literal $type:ty,)* }) => {
        pub static BUILTINS: &[Builtin] = &[
            $(Builtin::action(
                concat!("v1alpha1.", $object),
                concat!("name | labels annotations ", $fields),
                |call| object(call, $spec),
            ),)*
            $(Builtin::function(concat!("v1alpha1.", $part), concat!("| ", $params), part::<$type>),)*
        ];
    };
}

builtins! {
    objects {
        "cmd" "args dir env readiness_probe restart_on start_on disable_source" Spec::Cmd,
        "config_map" "data" |map: ConfigMapParams| Spec::ConfigMap(map.data),
        "extension" "repo_name repo_path args" Spec::Extension,
        "extension_repo" "url ref load_host git_subpath" Spec::ExtensionRepo,
        "file_watch" "watched_paths ignores disable_source" Spec::FileWatch,
        "kubernetes_apply" "yaml image_maps image_locators timeout kubernetes_discovery_template_spec \
            port_forward_template_spec pod_log_stream_template_spec discovery_strategy disable_source \
            apply_cmd restart_on delete_cmd cluster server_side_apply" Spec::KubernetesApply,
        "kubernetes_discovery" "watches extra_selectors port_forward_template_spec \
            pod_log_stream_template_spec cluster" Spec::KubernetesDiscovery,
        "ui_button" "location text icon_name icon_svg disabled requires_confirmation inputs" Spec::UIButton,
    }
    parts {
        "config_map_disable_source" "name key" ConfigMapDisableSource,
        "disable_source" "config_map every_config_map" DisableSource,
        "exec_action" "command" ExecAction,
        "forward" "local_port container_port host name path" Forward,
        "handler" "exec http_get tcp_socket" Handler,
        "http_get_action" "path port host scheme http_headers" HttpGetAction,
        "http_header" "name value" HttpHeader,
        "ignore_def" "base_path patterns" IgnoreDef,
        "kubernetes_apply_cmd" "args dir env" CommandSpec,
        "kubernetes_discovery_template_spec" "extra_selectors" KubernetesDiscoveryTemplateSpec,
        "kubernetes_image_locator" "object_selector path object" ImageLocator,
        "kubernetes_image_object_descriptor" "repo_field tag_field" ImageObjectDescriptor,
        "kubernetes_watch_ref" "uid namespace name" KubernetesWatchRef,
        "label_selector" "match_labels match_expressions" LabelSelector,
        "label_selector_requirement" "key operator values" LabelSelectorRequirement,
        "object_selector" "api_version_regexp kind_regexp name_regexp namespace_regexp" ObjectSelector,
        "pod_log_stream_template_spec" "since_time only_containers ignore_containers" PodLogStreamTemplateSpec,
        "port_forward_template_spec" "forwards" PortForwardTemplateSpec,
        "probe" "handler initial_delay_seconds timeout_seconds period_seconds success_threshold \
            failure_threshold" ProbeSpec,
        "restart_on_spec" "file_watches ui_buttons" RestartOnSpec,
        "start_on_spec" "start_after ui_buttons" StartOnSpec,
        "tcp_socket_action" "port host" TcpSocketAction,
        "ui_bool_input_spec" "default_value true_string false_string" UIBoolInputSpec,
        "ui_choice_input_spec" "choices" UIChoiceInputSpec,
        "ui_component_location" "component_id component_type" UIComponentLocation,
        "ui_hidden_input_spec" "value" UIHiddenInputSpec,
        "ui_input_spec" "name label text bool hidden choice" UIInputSpec,
        "ui_text_input_spec" "default_value placeholder" UITextInputSpec,
    }
}

#[derive(serde::Deserialize)]
struct ConfigMapParams {
    #[serde(default)]
    data: TextMap,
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
    Ok(T::deserialize(ArgReader(call.wrap("", Some(dict))))?)
}

fn object<T: DeserializeOwned>(call: &Call, spec: fn(T) -> Spec) -> Result<()> {
    let metadata = read(call, |name| METADATA.contains(&name))?;
    let spec = spec(read(call, |name| !METADATA.contains(&name))?);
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
fn part<'v, T: DeserializeOwned>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    read::<T>(call, |_| true)?;
    let field = |arg: Arg<'v, '_>| match ArgReader(arg).is_path() {
        true => Ok((arg.name, call.heap.alloc(ArgReader(arg).text()?))),
        false => Ok((arg.name, arg.any())),
    };
    call.give(AllocDict(given(call).map(field).collect::<Result<Vec<_>>>()?))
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
            let name = BUILTINS.iter().flat_map(Builtin::param_names).find(|name| *name == key);
            let reader = Self(Arg { name: name.ok_or_else(unexpected)?, ..arg });
            if key == "handler" && own.is_some() {
                fields.extend(reader.fields(&HANDLER)?);
                continue;
            }
            let joined = key.replace('_', "");
            let field = own.unwrap_or(known).iter().find(|it| it.eq_ignore_ascii_case(&joined));
            fields.push((*field.ok_or_else(unexpected)?, reader));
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
