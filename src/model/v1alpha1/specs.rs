//! The spec of each kind that can be declared, and the parts of those, under Tilt's names.

use serde::{Deserialize, Serialize};

use super::{Declaration, DurationText, Optional, Spec, TextMap, TimeText};
use crate::model::{Cmd, ExtensionRepo, IgnoreRules};

/// Makes each struct public and serializable, and wraps each field's type in [`Optional`].
macro_rules! with_optional_fields {
    ($(struct $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a mapping")]
        pub struct $name {$(
            $(#[$attribute])*
            #[serde(skip_serializing_if = "Optional::is_absent")]
            pub $field: Optional<$type>,
        )*}
    )*};
}

with_optional_fields! {
    struct Metadata { name: String, labels: TextMap, annotations: TextMap }
    struct RestartOnSpec { file_watches: Vec<String>, ui_buttons: Vec<String> }
    struct ConfigMapDisableSource { name: String, key: String }
    struct DisableSource {
        config_map: ConfigMapDisableSource,
        every_config_map: Vec<ConfigMapDisableSource>,
    }

    struct CmdSpec {
        args: Vec<String>,
        dir: String,
        env: Vec<String>,
        readiness_probe: ProbeSpec,
        restart_on: RestartOnSpec,
        start_on: StartOnSpec,
        disable_source: DisableSource,
    }
    struct StartOnSpec { start_after: TimeText, ui_buttons: Vec<String> }
    struct ProbeSpec {
        exec: ExecAction,
        http_get: HttpGetAction,
        tcp_socket: TcpSocketAction,
        initial_delay_seconds: i32,
        timeout_seconds: i32,
        period_seconds: i32,
        success_threshold: i32,
        failure_threshold: i32,
    }
    struct Handler { exec: ExecAction, http_get: HttpGetAction, tcp_socket: TcpSocketAction }
    struct ExecAction { command: Vec<String> }
    struct HttpGetAction {
        path: String,
        port: i32,
        host: String,
        scheme: String,
        http_headers: Vec<HttpHeader>,
    }
    struct HttpHeader { name: String, value: String }
    struct TcpSocketAction { port: i32, host: String }

    struct ExtensionSpec { repo_name: String, repo_path: String, args: Vec<String> }
    struct ExtensionRepoSpec {
        url: String,
        #[serde(rename = "ref")]
        git_ref: String,
        load_host: String,
        git_subpath: String,
    }

    struct FileWatchSpec {
        watched_paths: Vec<String>,
        ignores: Vec<IgnoreDef>,
        disable_source: DisableSource,
    }
    struct IgnoreDef { base_path: String, patterns: Vec<String> }

    struct KubernetesApplySpec {
        yaml: String,
        image_maps: Vec<String>,
        image_locators: Vec<ImageLocator>,
        timeout: DurationText,
        kubernetes_discovery_template_spec: KubernetesDiscoveryTemplateSpec,
        port_forward_template_spec: PortForwardTemplateSpec,
        pod_log_stream_template_spec: PodLogStreamTemplateSpec,
        discovery_strategy: String,
        disable_source: DisableSource,
        apply_cmd: CommandSpec,
        restart_on: RestartOnSpec,
        delete_cmd: CommandSpec,
        cluster: String,
        server_side_apply: bool,
    }
    struct CommandSpec { args: Vec<String>, dir: String, env: Vec<String> }
    struct ImageLocator {
        object_selector: ObjectSelector,
        path: String,
        object: ImageObjectDescriptor,
    }
    struct ImageObjectDescriptor { repo_field: String, tag_field: String }
    struct ObjectSelector {
        api_version_regexp: String,
        kind_regexp: String,
        name_regexp: String,
        namespace_regexp: String,
    }
    struct KubernetesDiscoveryTemplateSpec { extra_selectors: Vec<LabelSelector> }

    struct KubernetesDiscoverySpec {
        watches: Vec<KubernetesWatchRef>,
        extra_selectors: Vec<LabelSelector>,
        port_forward_template_spec: PortForwardTemplateSpec,
        pod_log_stream_template_spec: PodLogStreamTemplateSpec,
        cluster: String,
    }
    struct KubernetesWatchRef { uid: String, namespace: String, name: String }
    struct LabelSelector { match_labels: TextMap, match_expressions: Vec<LabelSelectorRequirement> }
    struct LabelSelectorRequirement { key: String, operator: String, values: Vec<String> }
    struct PortForwardTemplateSpec { forwards: Vec<Forward> }
    struct Forward {
        local_port: i32,
        container_port: i32,
        host: String,
        name: String,
        path: String,
    }
    struct PodLogStreamTemplateSpec {
        since_time: TimeText,
        only_containers: Vec<String>,
        ignore_containers: Vec<String>,
    }

    struct UIButtonSpec {
        location: UIComponentLocation,
        text: String,
        icon_name: String,
        #[serde(rename = "iconSVG")]
        icon_svg: String,
        disabled: bool,
        requires_confirmation: bool,
        inputs: Vec<UIInputSpec>,
    }
    struct UIComponentLocation {
        #[serde(rename = "componentID")]
        component_id: String,
        component_type: String,
    }
    struct UIInputSpec {
        name: String,
        label: String,
        text: UITextInputSpec,
        bool: UIBoolInputSpec,
        hidden: UIHiddenInputSpec,
        choice: UIChoiceInputSpec,
    }
    struct UITextInputSpec { default_value: String, placeholder: String }
    struct UIBoolInputSpec { default_value: bool, true_string: String, false_string: String }
    struct UIHiddenInputSpec { value: String }
    struct UIChoiceInputSpec { choices: Vec<String> }
}

impl From<&Cmd> for CommandSpec {
    fn from(cmd: &Cmd) -> Self {
        let env = cmd.env.iter().map(|(name, value)| format!("{name}={value}"));
        Self {
            args: cmd.argv.clone().into(),
            dir: cmd.dir.to_string_lossy().into_owned().into(),
            env: Vec::from_iter(env).into(),
        }
    }
}

impl From<&IgnoreRules> for IgnoreDef {
    fn from(rules: &IgnoreRules) -> Self {
        Self {
            base_path: rules.base.to_string_lossy().into_owned().into(),
            patterns: rules.patterns.clone().into(),
        }
    }
}

impl From<&ExtensionRepoSpec> for ExtensionRepo {
    fn from(spec: &ExtensionRepoSpec) -> Self {
        Self {
            url: spec.url.to_string(),
            git_ref: spec.git_ref.to_string(),
            git_subpath: spec.git_subpath.to_string(),
        }
    }
}

impl ExtensionSpec {
    /// The extension's repository, if `other` declares it.
    pub fn repo_if(&self, other: &Declaration) -> Option<ExtensionRepo> {
        let Spec::ExtensionRepo(repo) = &other.spec else { return None };
        (other.name() == *self.repo_name).then(|| repo.into())
    }
}
