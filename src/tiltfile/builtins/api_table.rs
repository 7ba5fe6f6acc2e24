//! The rows of the table for `v1alpha1`: the objects of Tilt's API, and their parts.

use super::{
    api_objects::{ConfigMapParams, object, part},
    phrases::*,
};
use crate::{
    model::v1alpha1::*,
    tiltfile::language::{Builtin, builtins},
};

const NAME: &str = "The object's name, which no other of its kind may have.";
const OBJECT_LABELS: &str = "Labels, by which `kilter get -l` finds the object.";
const ANNOTATIONS: &str =
    "Notes on the object. `tilt.dev/resource` names the resource in whose log it writes.";
const DISABLE: &str = "A `v1alpha1.disable_source()` that can switch the object off.";
const RESTART_ON: &str = "A `v1alpha1.restart_on_spec()` that makes it run again.";
const FORWARDS: &str = "A `v1alpha1.port_forward_template_spec()` for its pods.";
const POD_LOGS: &str = "A `v1alpha1.pod_log_stream_template_spec()` for its pods.";
const SELECTORS: &str = "More pods to follow, each group as a `v1alpha1.label_selector()`.";
const CLUSTER: &str = "The cluster, of which there is only `default`.";
const PAIRS: &str = "Variables to add to the command's environment, each as `NAME=value`.";
const BUTTONS: &str = "The names of `v1alpha1.ui_button` objects.";
const NO_TIME: &str = "Only a script can set this. In a Tiltfile it is an error.";

pub static OBJECTS: &[Builtin] = builtins! {
    /// Runs a command that is no resource of its own, at once or when a button is pressed.
    ///
    /// A button's inputs reach it as environment variables.
    action "v1alpha1.cmd" (
        "name": STRING => NAME,
        "labels": MAP = None => OBJECT_LABELS,
        "annotations": MAP = None => ANNOTATIONS,
        "args": TEXT_LIST = [] => WORDS,
        "dir": PATH = _ => DIR,
        "env": TEXT_LIST = [] => PAIRS,
        "readiness_probe": DICT = _ => "A `v1alpha1.probe()` that tells when it is ready.",
        "restart_on": DICT = _ => RESTART_ON,
        "start_on": DICT = _ => "A `v1alpha1.start_on_spec()`. With one, the command waits for a button.",
        "disable_source": DICT = _ => DISABLE,
    ) = |c| object(c, Spec::Cmd);
    /// Holds strings inside kilter, for scripts and for a `disable_source`. It never reaches the cluster.
    action "v1alpha1.config_map" (
        "name": STRING => NAME,
        "labels": MAP = None => OBJECT_LABELS,
        "annotations": MAP = None => ANNOTATIONS,
        "data": MAP = None => "The strings, by their keys.",
    ) = |c| object(c, |map: ConfigMapParams| Spec::ConfigMap(map.data));
    /// Says where `ext://NAME` is. If no file loads it, it runs as a Tiltfile of its own.
    action "v1alpha1.extension" (
        "name": STRING => NAME,
        "labels": MAP = None => OBJECT_LABELS,
        "annotations": MAP = None => ANNOTATIONS,
        "repo_name": STRING = "" => "The name of a `v1alpha1.extension_repo`.",
        "repo_path": STRING = "" => "The extension's folder in that repository.",
        "args": TEXT_LIST = [] => "Its arguments, when it runs as a Tiltfile of its own.",
    ) = |c| object(c, Spec::Extension);
    /// Names a repository of extensions. The one named `default` serves `ext://`.
    ///
    /// Call it above the first `load` that needs it.
    action "v1alpha1.extension_repo" (
        "name": STRING => NAME,
        "labels": MAP = None => OBJECT_LABELS,
        "annotations": MAP = None => ANNOTATIONS,
        "url": STRING = "" => "A Git repository as `https://...` or `http://...`, or a local folder as `file:///...`.",
        "ref": STRING = "" => "The branch, tag or commit. By default, the repository's `HEAD`.",
        "load_host": STRING = "" => "A word that makes `ext://WORD/NAME` load from this repository.",
        "git_subpath": STRING = "" => "The folder in the repository that holds the extensions.",
    ) = |c| object(c, Spec::ExtensionRepo);
    /// Watches files, so that a `restart_on` can name them.
    action "v1alpha1.file_watch" (
        "name": STRING => NAME,
        "labels": MAP = None => OBJECT_LABELS,
        "annotations": MAP = None => ANNOTATIONS,
        "watched_paths": PATHS + REPO = [] => "The files and folders. There must be at least one.",
        "ignores": DICTS + TUPLE + NONE = [] => "What to leave out, each as a `v1alpha1.ignore_def()`.",
        "disable_source": DICT = _ => DISABLE,
    ) = |c| object(c, Spec::FileWatch);
    /// Deploys Kubernetes objects that are no resource of their own. It needs either `yaml` or `apply_cmd`.
    action "v1alpha1.kubernetes_apply" (
        "name": STRING => NAME,
        "labels": MAP = None => OBJECT_LABELS,
        "annotations": MAP = None => ANNOTATIONS,
        "yaml": STRING = "" => "The text of the manifests.",
        "image_maps": TEXT_LIST = [] => "The images of this Tiltfile to build and put into the objects.",
        "image_locators": DICTS + TUPLE + NONE = [] => "Where custom objects name their images, each as a `v1alpha1.kubernetes_image_locator()`.",
        "timeout": STRING = _ => "How long the apply may take, such as `'90s'`.",
        "kubernetes_discovery_template_spec": DICT = _ => "A `v1alpha1.kubernetes_discovery_template_spec()` that finds more pods.",
        "port_forward_template_spec": DICT = _ => FORWARDS,
        "pod_log_stream_template_spec": DICT = _ => POD_LOGS,
        "discovery_strategy": STRING = "default" => "With `'selectors-only'`, only the extra selectors find pods.",
        "disable_source": DICT = _ => DISABLE,
        "apply_cmd": DICT = _ => "A `v1alpha1.kubernetes_apply_cmd()` that deploys the objects and prints them as YAML.",
        "restart_on": DICT = _ => RESTART_ON,
        "delete_cmd": DICT = _ => "A `v1alpha1.kubernetes_apply_cmd()` that deletes them.",
        "cluster": STRING = "default" => CLUSTER,
        "server_side_apply": BOOL = False => "Applies the objects server-side.",
    ) = |c| object(c, Spec::KubernetesApply);
    /// Follows pods that something else has deployed, for their logs and ports. It needs a watch or a selector.
    action "v1alpha1.kubernetes_discovery" (
        "name": STRING => NAME,
        "labels": MAP = None => OBJECT_LABELS,
        "annotations": MAP = None => ANNOTATIONS,
        "watches": DICTS + TUPLE + NONE = [] => "The objects whose pods to follow, each as a `v1alpha1.kubernetes_watch_ref()`.",
        "extra_selectors": DICTS + TUPLE + NONE = [] => SELECTORS,
        "port_forward_template_spec": DICT = _ => FORWARDS,
        "pod_log_stream_template_spec": DICT = _ => POD_LOGS,
        "cluster": STRING = "default" => CLUSTER,
    ) = |c| object(c, Spec::KubernetesDiscovery);
    /// Adds a button to the UI. A `v1alpha1.cmd` can start when it is pressed.
    ///
    /// The `uibutton` extension declares both with one call.
    action "v1alpha1.ui_button" (
        "name": STRING => NAME,
        "labels": MAP = None => OBJECT_LABELS,
        "annotations": MAP = None => ANNOTATIONS,
        "location": DICT = _ => "A `v1alpha1.ui_component_location()`. It must be given.",
        "text": STRING = "" => "What the button says. It must be given.",
        "icon_name": STRING = "" => "An icon for Tilt's web UI. kilter does not draw it.",
        "icon_svg": STRING = "" => "An `<svg>` icon for Tilt's web UI. kilter does not draw it.",
        "disabled": BOOL = False => "Keeps the button from being pressed.",
        "requires_confirmation": BOOL = False => "Asks before it acts.",
        "inputs": DICTS + TUPLE + NONE = [] => "The fields of its form, each as a `v1alpha1.ui_input_spec()`.",
    ) = |c| object(c, Spec::UIButton);
};

pub static PARTS: &[Builtin] = builtins! {
    /// A switch in a `v1alpha1.config_map`. The value `'true'` disables.
    function "v1alpha1.config_map_disable_source" (
        "name": STRING = "" => "The config map.",
        "key": STRING = "" => "The key of the switch.",
    ) -> "dict" = part::<ConfigMapDisableSource>;
    /// The switches that disable an object.
    function "v1alpha1.disable_source" (
        "config_map": DICT = _ => "One `v1alpha1.config_map_disable_source()`.",
        "every_config_map": DICTS + TUPLE + NONE = [] => "Several switches, which disable it only when all of them do.",
    ) -> "dict" = part::<DisableSource>;
    /// A check that passes when a command exits with 0.
    function "v1alpha1.exec_action" (
        "command": TEXT_LIST = [] => WORDS,
    ) -> "dict" = part::<ExecAction>;
    /// One port of this machine that leads to a pod.
    function "v1alpha1.forward" (
        "local_port": INT = 0 => "The port on this machine.",
        "container_port": INT = 0 => "The port in the pod.",
        "host": STRING = "" => "The address to listen on.",
        "name": STRING = "" => "What the UI calls the link.",
        "path": STRING = "" => "A path to add to the link.",
    ) -> "dict" = part::<Forward>;
    /// The check of a probe. It needs exactly one of the three.
    function "v1alpha1.handler" (
        "exec": DICT = _ => "A `v1alpha1.exec_action()`.",
        "http_get": DICT = _ => "A `v1alpha1.http_get_action()`.",
        "tcp_socket": DICT = _ => "A `v1alpha1.tcp_socket_action()`.",
    ) -> "dict" = part::<Handler>;
    /// A check that passes when a GET request has a status from 200 to 399.
    function "v1alpha1.http_get_action" (
        "path": STRING = "/" => URL_PATH,
        "port": INT = _ => SERVER_PORT,
        "host": STRING = "localhost" => SERVER_HOST,
        "scheme": STRING = "http" => SCHEME,
        "http_headers": DICTS + TUPLE + NONE = [] => "Headers to send, each as a `v1alpha1.http_header()`.",
    ) -> "dict" = part::<HttpGetAction>;
    /// One header of a request.
    function "v1alpha1.http_header" (
        "name": STRING = "" => "Its name.",
        "value": STRING = "" => "Its value.",
    ) -> "dict" = part::<HttpHeader>;
    /// Files that a watch leaves out.
    function "v1alpha1.ignore_def" (
        "base_path": PATH = _ => "Where the patterns start. It must be given.",
        "patterns": TEXT_LIST = [] => "Patterns, as in `.dockerignore`. With none, all of `base_path` is left out.",
    ) -> "dict" = part::<IgnoreDef>;
    /// A command that deploys or deletes objects.
    function "v1alpha1.kubernetes_apply_cmd" (
        "args": TEXT_LIST = [] => WORDS,
        "dir": PATH = _ => DIR,
        "env": TEXT_LIST = [] => PAIRS,
    ) -> "dict" = part::<CommandSpec>;
    /// How an apply finds more pods.
    function "v1alpha1.kubernetes_discovery_template_spec" (
        "extra_selectors": DICTS + TUPLE + NONE = [] => SELECTORS,
    ) -> "dict" = part::<KubernetesDiscoveryTemplateSpec>;
    /// Where some objects name an image.
    function "v1alpha1.kubernetes_image_locator" (
        "object_selector": DICT = _ => "A `v1alpha1.object_selector()` for the objects.",
        "path": STRING = "" => "The field, as a JSONPath such as `{.spec.image}`.",
        "object": DICT = _ => "A `v1alpha1.kubernetes_image_object_descriptor()`, if that field holds the repository and the tag apart.",
    ) -> "dict" = part::<ImageLocator>;
    /// The two fields that hold an image.
    function "v1alpha1.kubernetes_image_object_descriptor" (
        "repo_field": STRING = "" => "The name of the field for the repository.",
        "tag_field": STRING = "" => "The name of the field for the tag.",
    ) -> "dict" = part::<ImageObjectDescriptor>;
    /// An object in the cluster whose pods are followed.
    function "v1alpha1.kubernetes_watch_ref" (
        "uid": STRING = "" => "Its `metadata.uid`.",
        "namespace": STRING = "" => "Its namespace. It must be given.",
        "name": STRING = "" => "Its name.",
    ) -> "dict" = part::<KubernetesWatchRef>;
    /// Finds pods by their labels. All of its conditions must hold.
    function "v1alpha1.label_selector" (
        "match_labels": MAP = None => "Labels that a pod must have.",
        "match_expressions": DICTS + TUPLE + NONE = [] => "Other conditions, each as a `v1alpha1.label_selector_requirement()`.",
    ) -> "dict" = part::<LabelSelector>;
    /// One condition on a label.
    function "v1alpha1.label_selector_requirement" (
        "key": STRING = "" => "The label.",
        "operator": STRING = "" => "`In`, `NotIn`, `Exists` or `DoesNotExist`.",
        "values": TEXT_LIST = [] => "The values, for `In` and `NotIn`.",
    ) -> "dict" = part::<LabelSelectorRequirement>;
    /// Picks the Kubernetes objects that match all of its patterns.
    function "v1alpha1.object_selector" (
        "api_version_regexp": STRING = "" => API_VERSION_PATTERN,
        "kind_regexp": STRING = "" => KIND_PATTERN,
        "name_regexp": STRING = "" => NAME_PATTERN,
        "namespace_regexp": STRING = "" => NAMESPACE_PATTERN,
    ) -> "dict" = part::<ObjectSelector>;
    /// Whose logs are shown, in each pod that is followed.
    function "v1alpha1.pod_log_stream_template_spec" (
        "since_time": STRING = _ => NO_TIME,
        "only_containers": TEXT_LIST = [] => "The only containers to show.",
        "ignore_containers": TEXT_LIST = [] => "The containers to leave out.",
    ) -> "dict" = part::<PodLogStreamTemplateSpec>;
    /// The ports that lead to the pods that are followed.
    function "v1alpha1.port_forward_template_spec" (
        "forwards": DICTS + TUPLE + NONE = [] => "Each is a `v1alpha1.forward()`.",
    ) -> "dict" = part::<PortForwardTemplateSpec>;
    /// How to tell that a `v1alpha1.cmd` is ready.
    function "v1alpha1.probe" (
        "handler": DICT = _ => "The check, as a `v1alpha1.handler()`.",
        "initial_delay_seconds": INT = 0 => FIRST_TRY,
        "timeout_seconds": INT = 1 => ONE_TRY,
        "period_seconds": INT = 10 => BETWEEN_TRIES,
        "success_threshold": INT = 1 => SUCCESSES,
        "failure_threshold": INT = 3 => FAILURES,
    ) -> "dict" = part::<ProbeSpec>;
    /// What makes an object run again.
    function "v1alpha1.restart_on_spec" (
        "file_watches": TEXT_LIST = [] => "The names of `v1alpha1.file_watch` objects.",
        "ui_buttons": TEXT_LIST = [] => BUTTONS,
    ) -> "dict" = part::<RestartOnSpec>;
    /// What starts a `v1alpha1.cmd`.
    function "v1alpha1.start_on_spec" (
        "start_after": STRING = _ => NO_TIME,
        "ui_buttons": TEXT_LIST = [] => BUTTONS,
    ) -> "dict" = part::<StartOnSpec>;
    /// A check that passes when a TCP connection opens.
    function "v1alpha1.tcp_socket_action" (
        "port": INT = _ => SERVER_PORT,
        "host": STRING = "localhost" => SERVER_HOST,
    ) -> "dict" = part::<TcpSocketAction>;
    /// An input that is on or off.
    function "v1alpha1.ui_bool_input_spec" (
        "default_value": BOOL = False => "Whether it starts on.",
        "true_string": STRING + NONE = "true" => "What the command gets when it is on.",
        "false_string": STRING + NONE = "false" => "What the command gets when it is off.",
    ) -> "dict" = part::<UIBoolInputSpec>;
    /// An input that offers a few values.
    function "v1alpha1.ui_choice_input_spec" (
        "choices": TEXT_LIST = [] => "The values. The first starts chosen.",
    ) -> "dict" = part::<UIChoiceInputSpec>;
    /// Where a button is shown.
    function "v1alpha1.ui_component_location" (
        "component_id": STRING = "" => "The resource's name, or `nav` for a global button.",
        "component_type": STRING = "" => "`Resource` or `Global`.",
    ) -> "dict" = part::<UIComponentLocation>;
    /// An input with a fixed value, which is not shown.
    function "v1alpha1.ui_hidden_input_spec" (
        "value": STRING = "" => "What the command gets.",
    ) -> "dict" = part::<UIHiddenInputSpec>;
    /// One field of a button's form. It needs exactly one of the last four parameters.
    function "v1alpha1.ui_input_spec" (
        "name": STRING = "" => "The environment variable in which the command gets it.",
        "label": STRING = "" => "What the form calls it.",
        "text": DICT = _ => "A `v1alpha1.ui_text_input_spec()`.",
        "bool": DICT = _ => "A `v1alpha1.ui_bool_input_spec()`.",
        "hidden": DICT = _ => "A `v1alpha1.ui_hidden_input_spec()`.",
        "choice": DICT = _ => "A `v1alpha1.ui_choice_input_spec()`.",
    ) -> "dict" = part::<UIInputSpec>;
    /// An input that takes a line of text.
    function "v1alpha1.ui_text_input_spec" (
        "default_value": STRING = "" => "The text that it starts with.",
        "placeholder": STRING = "" => "A hint to show while it is empty.",
    ) -> "dict" = part::<UITextInputSpec>;
};
