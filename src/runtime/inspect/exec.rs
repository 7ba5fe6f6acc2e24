//! The command that runs a user's words in a resource: on this machine, or through `kubectl` or
//! `docker`, which know how to pass a terminal on. The front end that asked runs it.

use anyhow::{Context, Result};

use crate::{
    image::engine_env,
    model::{Cmd, Details, Name, PartId},
    runtime::Workspace,
};

pub fn prepare(
    Workspace { host, checkout, .. }: &Workspace,
    details: &Details,
    resource: &Name,
    part: Option<PartId>,
    argv: Vec<String>,
    tty: bool,
) -> Result<String> {
    let instance = &details.snapshot.instance;
    let input = if tty { "-it" } else { "-i" };
    let mut cmd = match &part {
        None => {
            let found = details.resources.iter().find(|it| it.resource.name == *resource);
            let own = found.and_then(|it| it.resource.server().or(it.resource.cmd()));
            Cmd {
                argv: Vec::new(),
                ..own.map(|it| checkout.with_own_ports(it)).unwrap_or_default()
            }
        }
        Some(part) if part.is_of_compose() => {
            Cmd { env: engine_env(host), ..Cmd::new(["docker", "exec", input, "--", &part.uid]) }
        }
        Some(PartId { object, container, .. }) => {
            let mut cmd = Cmd::new(["kubectl", "exec", input, &object.name]);
            let flags = [
                ("kubeconfig", instance.kubeconfig.as_ref().map(|it| it.display().to_string())),
                ("context", instance.context.as_ref().map(|it| it.name.clone())),
                ("namespace", object.namespace.clone()),
                ("container", container.clone()),
            ];
            let flags =
                flags.into_iter().filter_map(|(flag, it)| Some(format!("--{flag}={}", it?)));
            cmd.argv.extend(flags.chain(["--".into()]));
            cmd
        }
    };
    cmd.argv.extend(argv);
    cmd.dir = instance.project().join(&cmd.dir).components().collect();
    let place = part.map_or_else(|| resource.to_string(), |part| part.to_string());
    let cmd = host.spell_out(cmd).with_context(|| format!("cannot run a command in {place}"))?;
    Ok(serde_json::to_string(&cmd)?)
}
