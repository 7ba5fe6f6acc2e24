//! `v1alpha1`: objects of Tilt's API, and their parts.
//!
//! Each parameter's suffix is its type: a plain one that `convert` knows, the name of a part, or
//! `[part]` for a list of those. No suffix means a string.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Map, Value as Json, json};
use starlark::values::{Value, dict::AllocDict};

use crate::{
    tiltfile::{
        api,
        declared::DeclaredObject,
        language::{Arg, Builtin, Call},
    },
    yaml,
};

macro_rules! api {
    (objects { $($object:literal $kind:literal $fields:literal)* } parts { $($part:literal $params:literal)* }) => {
        /// Each kind, and the builtin that makes it.
        pub const API_KINDS: &[(&str, &str)] = &[$(($kind, $object),)*];

        pub static BUILTINS: &[Builtin] = &[
            $(Builtin::action(
                concat!("v1alpha1.", $object),
                concat!("name | labels:map annotations:map ", $fields),
                |call| object(call, $kind),
            ),)*
            $(Builtin::function(concat!("v1alpha1.", $part), concat!("| ", $params), part),)*
        ];
    };
}

api! {
    objects {
        "cmd" "Cmd" "args:strings dir:path env:strings readiness_probe:probe restart_on:restart_on_spec \
            start_on:start_on_spec disable_source:disable_source"
        "config_map" "ConfigMap" "data:map"
        "extension" "Extension" "repo_name repo_path args:strings"
        "extension_repo" "ExtensionRepo" "url ref load_host git_subpath"
        "file_watch" "FileWatch" "watched_paths:paths ignores:[ignore_def] disable_source:disable_source"
        "kubernetes_apply" "KubernetesApply" "yaml image_maps:strings image_locators:[kubernetes_image_locator] \
            timeout:duration kubernetes_discovery_template_spec:kubernetes_discovery_template_spec \
            port_forward_template_spec:port_forward_template_spec \
            pod_log_stream_template_spec:pod_log_stream_template_spec discovery_strategy \
            disable_source:disable_source apply_cmd:kubernetes_apply_cmd restart_on:restart_on_spec \
            delete_cmd:kubernetes_apply_cmd cluster server_side_apply:bool"
        "kubernetes_discovery" "KubernetesDiscovery" "watches:[kubernetes_watch_ref] extra_selectors:[label_selector] \
            port_forward_template_spec:port_forward_template_spec \
            pod_log_stream_template_spec:pod_log_stream_template_spec cluster"
        "ui_button" "UIButton" "location:ui_component_location text icon_name icon_svg disabled:bool \
            requires_confirmation:bool inputs:[ui_input_spec]"
    }
    parts {
        "config_map_disable_source" "name key"
        "disable_source" "config_map:config_map_disable_source every_config_map:[config_map_disable_source]"
        "exec_action" "command:strings"
        "forward" "local_port:int container_port:int host name path"
        "handler" "exec:exec_action http_get:http_get_action tcp_socket:tcp_socket_action"
        "http_get_action" "path port:int host scheme http_headers:[http_header]"
        "http_header" "name value"
        "ignore_def" "base_path:path patterns:strings"
        "kubernetes_apply_cmd" "args:strings dir:path env:strings"
        "kubernetes_discovery_template_spec" "extra_selectors:[label_selector]"
        "kubernetes_image_locator" "object_selector:object_selector path object:kubernetes_image_object_descriptor"
        "kubernetes_image_object_descriptor" "repo_field tag_field"
        "kubernetes_watch_ref" "uid namespace name"
        "label_selector" "match_labels:map match_expressions:[label_selector_requirement]"
        "label_selector_requirement" "key operator values:strings"
        "object_selector" "api_version_regexp kind_regexp name_regexp namespace_regexp"
        "pod_log_stream_template_spec" "since_time:time only_containers:strings ignore_containers:strings"
        "port_forward_template_spec" "forwards:[forward]"
        "probe" "handler:handler initial_delay_seconds:int timeout_seconds:int period_seconds:int \
            success_threshold:int failure_threshold:int"
        "restart_on_spec" "file_watches:strings ui_buttons:strings"
        "start_on_spec" "start_after:time ui_buttons:strings"
        "tcp_socket_action" "port:int host"
        "ui_bool_input_spec" "default_value:bool true_string:nullable false_string:nullable"
        "ui_choice_input_spec" "choices:strings"
        "ui_component_location" "component_id component_type"
        "ui_hidden_input_spec" "value"
        "ui_input_spec" "name label text:ui_text_input_spec bool:ui_bool_input_spec hidden:ui_hidden_input_spec \
            choice:ui_choice_input_spec"
        "ui_text_input_spec" "default_value placeholder"
    }
}

/// The name and type of each parameter of an object or a part.
fn params(of: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let builtin =
        BUILTINS.iter().find(|builtin| builtin.name.strip_prefix("v1alpha1.") == Some(of));
    let words = builtin.into_iter().flat_map(|builtin| builtin.params.split(' '));
    words.filter(|word| *word != "|").map(|param| param.split_once(':').unwrap_or((param, "")))
}

/// The name and type of each field in the JSON of a part, or of an object's spec.
pub fn api_fields(of: &str) -> Vec<(String, &'static str)> {
    let in_metadata =
        if API_KINDS.iter().any(|(_, object)| *object == of) { METADATA.len() } else { 0 };
    let fields = |(name, of_type)| match name {
        "handler" => api_fields(of_type),
        _ => vec![(json_name(name), of_type)],
    };
    params(of).skip(in_metadata).flat_map(fields).collect()
}

const METADATA: [&str; 3] = ["name", "labels", "annotations"];

fn short_name(call: &Call) -> &'static str {
    call.builtin.name.trim_start_matches("v1alpha1.")
}

fn given<'v, 'c>(call: &Call<'v, 'c>) -> impl Iterator<Item = (String, Arg<'v, 'c>)> {
    call.builtin
        .param_names()
        .map(|name| (name.to_owned(), call.arg(name)))
        .filter(|(_, arg)| arg.is_given())
}

/// A part is a dict of what it was given, with paths made absolute where it is called.
fn part<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let checked = fields(short_name(call), given(call))?;
    call.give(AllocDict(given(call).map(|(name, arg)| match checked.get(&json_name(&name)) {
        Some(Json::String(text)) => (name, call.heap.alloc(text.as_str())),
        _ => (name, arg.any()),
    })))
}

fn fields<'v, 'c>(
    of: &str,
    given: impl Iterator<Item = (String, Arg<'v, 'c>)>,
) -> Result<Map<String, Json>> {
    let mut fields = Map::new();
    for (key, arg) in given {
        let (name, of_type) = params(of)
            .find(|(name, _)| *name == key)
            .with_context(|| format!("Unexpected attribute name: {key}"))?;
        match convert(Arg { name, ..arg }, of_type)? {
            Json::Null => {}
            Json::Object(inline) if name == "handler" => fields.extend(inline),
            value => _ = fields.insert(json_name(name), value),
        }
    }
    Ok(fields)
}

fn convert(arg: Arg, of_type: &str) -> Result<Json> {
    Ok(match of_type {
        "" => arg.str()?.into(),
        "nullable" => arg.or_none().optional(Arg::str)?.into(),
        "bool" => arg.bool()?.into(),
        "int" => arg.int::<i32>()?.into(),
        "strings" => arg.list(Arg::text)?.into(),
        "map" => json!(arg.map()?),
        "path" => serde_json::to_value(arg.path()?)?,
        "paths" => serde_json::to_value(arg.paths()?)?,
        "duration" => arg.duration().and(arg.str())?.into(),
        "time" => bail!(arg.invalid("a Tiltfile cannot set a time")),
        _ => match of_type.strip_prefix('[') {
            Some(item) => arg.list(|part| convert(part, item.trim_end_matches(']')))?.into(),
            None => fields(of_type, arg.entries()?.into_iter())?.into(),
        },
    })
}

fn json_name(param: &str) -> String {
    let capitalized = |word: &str| match word {
        "id" | "svg" => word.to_uppercase(),
        _ => word[..1].to_uppercase() + &word[1..],
    };
    let mut words = param.split('_');
    words.next().unwrap_or_default().to_owned() + &words.map(capitalized).join("")
}

fn object(call: &Call, kind: &str) -> Result<()> {
    let mut spec = fields(short_name(call), given(call))?;
    let metadata: Map<_, _> =
        METADATA.into_iter().filter_map(|key| spec.shift_remove_entry(key)).collect();
    let mut body = json!({"apiVersion": "tilt.dev/v1alpha1", "kind": kind, "metadata": metadata});
    match kind {
        "ConfigMap" => body["data"] = spec.remove("data").into(),
        _ => body["spec"] = spec.into(),
    }
    let (body, name) = (api::checked(body, &call.session.dir())?, call.arg("name").str()?);
    let declared = DeclaredObject { body: body.clone(), site: call.site(), is_loaded: false };
    let objects = &mut call.session.declared().api_objects;
    let first = &objects.entry((kind.into(), name.clone())).or_insert(declared).body;
    ensure!(*first == body, "{kind} {name:?} is already registered, as:\n{}", yaml::encode(first));
    Ok(())
}
