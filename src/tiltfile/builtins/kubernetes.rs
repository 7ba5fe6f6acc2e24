//! Kubernetes resources and contexts.

use anyhow::{Result, bail, ensure};
use starlark::values::Value;

use super::phrases::{
    AUTO_INIT, DIR, ENV, LABELS, LINKS, POD_READINESS, RESOURCE_DEPS, TRIGGER_MODE, WINDOWS,
};
use crate::{
    model::*,
    tiltfile::{
        declared::{DeclaredDeploy, K8sResource},
        ignores::{git_ignores, ignore_rules},
        language::{Arg, Builtin, Call, Record, builtins},
        paths,
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Sets the options of a Kubernetes resource, or makes one of objects that belong to no workload.
    ///
    /// It may stand before or after the `k8s_yaml`. Further calls add to lists, and replace the rest.
    ///
    /// ```python
    /// k8s_resource('web', port_forwards='8080:80', resource_deps=['db'])
    /// ```
    action "k8s_resource" (
        "workload": TEXT = "" => "The resource, which has its workload's name. To make a new one, leave this out and give `new_name` and `objects`.",
        "new_name": TEXT = "" => "Another name for the resource. Later calls must use it.",
        "port_forwards": FORWARDS = [] => "Ports of this machine that lead to a pod, each as `8080`, `'8080:80'`, `'host:8080:80'` or a `port_forward()`.",
        "extra_pod_selectors": SELECTORS + TUPLE + NONE = [] => "The labels of more pods that belong to the resource, such as those that an operator makes.",
        "trigger_mode": MODE = _ => TRIGGER_MODE,
        "resource_deps": SEQUENCE = [] => RESOURCE_DEPS,
        "objects": SEQUENCE = [] => "More objects to apply with the resource, each as `name`, `name:kind` or `name:kind:namespace`.",
        "auto_init": BOOL | NONE = True => AUTO_INIT,
        "pod_readiness": TEXT = "" => POD_READINESS,
        "links": LINKS = [] => LINKS,
        "labels": LABELS + BLOB = [] => LABELS,
        "discovery_strategy": TEXT = "default" => "With `'selectors-only'`, only `extra_pod_selectors` find the resource's pods.",
    ) = k8s_resource;
    /// Makes a Kubernetes resource that commands of your own deploy and delete.
    ///
    /// `k8s_resource` sets its other options.
    action "k8s_custom_deploy" (
        "name": STRING + BLOB => "The resource's name.",
        "apply_cmd": COMMAND => "What deploys it. It must print the applied objects as YAML, and nothing else, on stdout.",
        "delete_cmd": COMMAND => "What deletes it.",
        "deps": PATHS + REPO => "The files and folders whose changes deploy it again.",
        "image_selector": STRING + ANY = "" => "Sends the live update to the containers that run this image.",
        "live_update": STEPS = [] => "Steps that copy changed files into the running containers. They need one of the two selectors.",
        "apply_dir": PATH | NONE = None => DIR,
        "apply_env": MAP = None => ENV,
        "apply_cmd_bat": ANY = _ => WINDOWS,
        "delete_dir": PATH | NONE = None => DIR,
        "delete_env": MAP = None => ENV,
        "delete_cmd_bat": ANY = _ => WINDOWS,
        "container_selector": STRING + ANY = "" => "Sends the live update to the containers of this name.",
        "image_deps": TEXT_LIST = [] => "Images of this Tiltfile to build first. `apply_cmd` gets them as `$TILT_IMAGE_0` and so on.",
    ) = k8s_custom_deploy;
    /// Describes one of the `port_forwards` of `k8s_resource`, with a name or a path for its link.
    function "port_forward" (
        "local_port": INT => "The port on this machine.",
        "container_port": INT = 0 => "The port in the pod. With 0, it is chosen from those that the pod declares.",
        "name": STRING = "" => "What the UI calls the link.",
        "link_path": STRING = "" => "A path to add to the link, such as `/admin`.",
        "host": STRING = "" => "The address to listen on. By default, loopback, or what `--host` says.",
    ) -> "port_forward" = port_forward;
    /// Names the resources of workloads with a function of your own.
    action "workload_to_resource_function" (
        "func": FUNCTION => "Takes a value with the fields `name`, `kind`, `namespace` and `group`, and gives a different string for each workload.",
    ) = |c| {
        let function = c.arg("func");
        let params =
            function.any().parameters_spec().ok_or_else(|| function.mismatch("function"))?.len();
        ensure!(params == 1, "the function must take 1 argument, not {params}");
        c.save_callback(function.any());
        c.session().declared().naming_function = Some(c.site());
        Ok(())
    };
    /// Gives the name of the Kubernetes context in use, or an empty string if there is none.
    function "k8s_context" () -> "string" = |c| {
        c.give(c.session().request.context.as_ref().map_or("", |context| &context.name))
    };
    /// Gives the namespace of objects that name none, or an empty string if there is no context.
    function "k8s_namespace" () -> "string" = |c| {
        c.give(match c.session().request.context.as_ref() {
            Some(context) if context.namespace.is_empty() => "default",
            Some(context) => &context.namespace,
            None => "",
        })
    };
    /// Says that a Kubernetes context is safe to develop in.
    ///
    /// Unless a cluster is of a kind made for development, such as kind or minikube, kilter refuses to
    /// deploy to it and to run `local`. Put this call above the first `local`.
    action "allow_k8s_contexts" ("contexts": STRINGS => "The exact names of the contexts.") = |c| {
        c.arg("contexts")
            .many(Arg::str)
            .map(|contexts| c.session().declared().allowed_contexts.extend(contexts))
    };
};

impl Arg<'_, '_> {
    pub fn pod_readiness(self) -> Result<Option<PodReadiness>> {
        use PodReadiness::*;
        self.choice(&[("wait", Wait), ("ignore", Ignore), ("succeeded", Succeeded)])
    }

    fn port_forward(self) -> Result<PortForward> {
        let Some(text) = self.any().unpack_str() else {
            return match self.type_name() {
                "int" => Ok(PortForward { local_port: self.int()?, ..PortForward::default() }),
                _ => self.payload().ok_or_else(|| self.mismatch("int, string or port_forward")),
            };
        };
        let (host, local, container) = match text.splitn(3, ':').collect::<Vec<_>>()[..] {
            [host, local, container] => (Some(host), local, container),
            [local, container] => (None, local, container),
            _ => (None, text, "0"),
        };
        let is_label = |label: &str| {
            !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        if let Some(host) = host.filter(|host| !host.split('.').all(is_label)) {
            bail!(self.invalid(format_args!("{host:?} is not a valid hostname or IP address")));
        }
        let port = |port: &str| {
            port.parse().map_err(|_| {
                self.invalid(format_args!("port {port:?} is not in the valid range [0-65535]"))
            })
        };
        let host = host.unwrap_or_default().into();
        Ok(PortForward {
            local_port: port(local)?,
            container_port: port(container)?,
            host,
            ..PortForward::default()
        })
    }
}

fn port_forward<'v>(call: &Call<'v, '_>) -> Result<Value<'v>> {
    let forward = PortForward {
        local_port: call.arg("local_port").int()?,
        container_port: call.arg("container_port").int()?,
        host: call.arg("host").str()?,
        name: call.arg("name").str()?,
        link_path: call.arg("link_path").str()?,
        ..PortForward::default()
    };
    let PortForward { local_port, container_port, name, .. } = &forward;
    let text = format!(
        "port_forward(local_port={local_port}, container_port={container_port}, name={name:?})"
    );
    call.give(Record::opaque("port_forward", text, forward))
}

fn k8s_resource(call: &Call) -> Result<()> {
    let selectors = call.arg("extra_pod_selectors").one_or_list(|labels| {
        if labels.any().is_none() {
            call.refused_by_tilt("None among \"extra_pod_selectors\"".into());
        } else if labels.entries()?.iter().any(|(_, value)| value.blob().is_some()) {
            call.refused_by_tilt("a blob among \"extra_pod_selectors\"".into());
        }
        labels.map()
    })?;
    let resource = K8sResource {
        site: call.site(),
        workload: call.arg("workload").resource_name()?,
        new_name: call.arg("new_name").resource_name()?,
        options: call.resource_options()?,
        port_forwards: call.arg("port_forwards").many(Arg::port_forward)?,
        pod_selectors: selectors
            .into_iter()
            .filter(|labels| !labels.is_empty())
            .map(PodSelector::from_iter)
            .collect(),
        objects: call.arg("objects").strings()?,
        pod_readiness: call.arg("pod_readiness").pod_readiness()?,
        selectors_only: call
            .arg("discovery_strategy")
            .choice(&[("default", false), ("selectors-only", true)])?,
    };
    if resource.workload.is_none() {
        ensure!(
            resource.new_name.is_some(),
            "Resource name missing. Name a workload, or give a new_name to create a resource"
        );
        ensure!(!resource.objects.is_empty(), "doesn't specify a workload or any objects");
    }
    call.session().declared().k8s_resources.push(resource);
    Ok(())
}

fn k8s_custom_deploy(call: &Call) -> Result<()> {
    let name = call.arg("name").required_name()?;
    let paths: Vec<_> = call.arg("deps").paths()?.iter().map(|path| paths::clean(path)).collect();
    let mut deps = FileSet { ignores: git_ignores(&paths), paths };
    let mut sync_only = None;
    if let Some(update) = call.arg("live_update").live_update()? {
        let (image_name, selector) = match (
            call.arg("image_selector").filled_str()?,
            call.arg("container_selector").filled_str()?,
        ) {
            (None, None) => bail!(
                "no Live Update selector specified: give image_selector or container_selector"
            ),
            (Some(_), Some(_)) => bail!("cannot specify more than one Live Update selector"),
            (Some(_), None) => {
                let image = call.arg("image_selector").reference()?.to_string();
                (image.clone(), ContainerSelector::Image(image))
            }
            (None, Some(container)) => {
                (format!("k8s_custom_deploy:{name}"), ContainerSelector::Name(container))
            }
        };
        call.claim_image(&image_name)?;
        // The live update obeys `.dockerignore`, and the deploy ignores the paths that the live
        // update covers.
        let mut watch = deps.clone();
        for dir in deps.paths.iter().filter(|path| path.is_dir()) {
            let patterns = call.session().reads.find_patterns(&dir.join(".dockerignore"))?;
            watch.ignores.extend(ignore_rules(dir, patterns.unwrap_or_default())?);
        }
        let synced = update.syncs.iter().map(|sync| &sync.local).chain(&update.fall_back_on);
        deps.ignores
            .extend(synced.map(|path| IgnoreRules { base: path.clone(), patterns: Vec::new() }));
        sync_only = Some(Image {
            name: image_name,
            build: Build::SyncOnly(selector),
            bases: Vec::new(),
            deployed: true,
            is_passed_on: false,
            watch,
            live_update: Some(update),
            entrypoint: None,
            container_args: None,
        });
    }
    let deploy = CustomDeploy {
        apply: call
            .arg("apply_cmd")
            .required_command(call.arg("apply_dir"), call.arg("apply_env"))?,
        delete: call
            .arg("delete_cmd")
            .required_command(call.arg("delete_dir"), call.arg("delete_env"))?,
        deps,
        image_deps: Vec::new(),
        ..CustomDeploy::default()
    };
    let image_deps = call.arg("image_deps").list(Arg::reference)?;
    let mut declared = call.session().declared();
    declared.names.claim(&name, "k8s_resource")?;
    declared.custom_deploys.push(DeclaredDeploy {
        name,
        site: call.site(),
        deploy,
        image_deps,
        sync_only,
    });
    Ok(())
}
