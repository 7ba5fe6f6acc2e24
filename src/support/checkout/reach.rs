//! What a command spells out that may be another checkout's: a namespace, a Compose project or a port.
//! A script that it calls is not looked into.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use itertools::Itertools;
use regex::{Captures, Regex};

use super::Checkout;
use crate::model::Cmd;

/// With one of these, kubectl, Helm or Compose does more than read.
const CHANGES: &str = "annotate apply cp create delete down exec expose install kill label patch \
    replace restart rm rollback run scale set start stop undo uninstall up upgrade";

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(\blocalhost|\b127\.0\.0\.1|\[::1\]):(\d+)\b").expect("it is tested")
});

/// The words of each call of one of these programs, from the program on.
fn calls<'a>(cmd: &'a Cmd, programs: &[&str]) -> Vec<Vec<&'a str>> {
    let words = |text: &'a str| {
        text.split(|c: char| c.is_whitespace() || "=\"'\\".contains(c)).filter(|it| !it.is_empty())
    };
    let lines = match &cmd.argv[..] {
        [_, flag, script, ..] if flag == "-c" => {
            let mut lines = vec![Vec::<&str>::new()];
            for line in script.split_inclusive([';', '|', '&', '\n', '`', '(', ')']) {
                let text = line.trim_end_matches([';', '|', '&', '`', '(', ')']);
                lines.last_mut().into_iter().for_each(|call| call.extend(words(text)));
                lines.extend((!line.ends_with("\\\n")).then(Vec::new));
            }
            lines
        }
        argv => vec![argv.iter().flat_map(|arg| words(arg)).collect()],
    };
    let is_program = |word: &&str| word.rsplit('/').next().is_some_and(|it| programs.contains(&it));
    let call = |line: Vec<&'a str>| Some(line[line.iter().position(is_program)?..].to_vec());
    lines.into_iter().filter_map(call).collect()
}

/// Those that do more than render manifests.
fn cluster_calls(cmd: &Cmd) -> impl Iterator<Item = Vec<&str>> {
    let renders = |verb: &&str| ["template", "kustomize", "repo", "dependency"].contains(verb);
    calls(cmd, &["kubectl", "helm"]).into_iter().filter(move |it| !it.get(1).is_none_or(renders))
}

pub fn calls_cluster(cmd: &Cmd) -> bool {
    cluster_calls(cmd).next().is_some()
}

fn is_literal(name: &&str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// The first word after one of these, unless it is a variable. What follows `--` is another program's.
fn value_of<'a>(call: &[&'a str], flags: &[&str]) -> Option<&'a str> {
    let mut pairs = call.iter().copied().take_while(|word| *word != "--").tuple_windows::<(_, _)>();
    pairs.find(|(flag, _)| flags.contains(flag)).map(|(_, value)| value).filter(is_literal)
}

fn namespace_of<'a>(call: &[&'a str]) -> Option<&'a str> {
    value_of(call, &["-n", "--namespace"])
}

/// The `helm_resource` extension has its own in `NAMESPACE`.
pub fn named_namespaces(cmd: &Cmd) -> impl Iterator<Item = &str> {
    let variable = cmd.env.iter().filter(|(key, _)| key == "NAMESPACE").map(|(_, value)| &**value);
    let calls = calls(cmd, &["kubectl", "helm"]).into_iter();
    calls.filter_map(|call| namespace_of(&call)).chain(variable.filter(is_literal))
}

fn changes(call: &[&str]) -> bool {
    !call.contains(&"--dry-run") && CHANGES.split(' ').any(|verb| call.contains(&verb))
}

/// What it would change outside this namespace and the Compose projects that are named after it.
fn outside(cmd: &Cmd, own: &str) -> Option<String> {
    // What a dry run prints is changed by the call that reads it from a pipe.
    let is_piped = cluster_calls(cmd).any(|call| changes(&call) && call.contains(&"-"));
    let counts = |call: &Vec<&str>| changes(call) || is_piped && call.contains(&"--dry-run");
    for call in cluster_calls(cmd).filter(counts) {
        let deleted = value_of(&call, &["ns", "namespace", "namespaces"]);
        let named = deleted.filter(|_| call.contains(&"delete")).or(namespace_of(&call));
        if let Some(namespace) = named.filter(|it| *it != own) {
            return Some(format!("the namespace {namespace}"));
        }
    }
    let calls = calls(cmd, &["compose", "docker-compose"]);
    let mut projects = calls.iter().filter(|call| changes(call)).filter_map(|call| {
        // After its verb, `-p` is a port.
        let verb = call.iter().position(|word| changes(&[*word]))?;
        value_of(&call[..verb], &["-p", "--project-name"])
    });
    let project = projects.find(|it| !it.starts_with(&format!("{own}_")))?;
    Some(format!("the Compose project {project}"))
}

/// Whether it runs something that has a `localhost` of its own.
fn enters_container(cmd: &Cmd) -> bool {
    let enters = |call: &Vec<&str>| {
        (call.contains(&"exec") || call.contains(&"run")) && !call.contains(&"host")
    };
    calls(cmd, &["kubectl", "docker", "docker-compose", "podman"]).iter().any(enters)
}

/// The script, cut after each separator that is not quoted or escaped.
fn simple_commands(script: &str) -> impl Iterator<Item = &str> {
    let (mut quote, mut is_escaped) = (None, false);
    script.split_inclusive(move |c: char| {
        match (std::mem::take(&mut is_escaped), quote, c) {
            (true, ..) => {}
            (_, None | Some('"'), '\\') => is_escaped = true,
            (_, None, '"' | '\'') => quote = Some(c),
            (_, None, _) => return ";|&\n".contains(c),
            _ => quote = quote.filter(|open| *open != c),
        }
        false
    })
}

impl Checkout {
    /// Whether it is isolated, and `kilter.yaml` lists this resource as one for all checkouts.
    pub fn shares(&self, resource: &str) -> bool {
        self.isolation.is_some() && self.shared.lock().0.iter().any(|entry| entry == resource)
    }

    /// Fails if an isolated checkout would change what other checkouts have, by a resource's command.
    pub fn check_reach(&self, resource: &str, cmd: &Cmd) -> Result<()> {
        let isolation = self.isolation.as_ref().filter(|_| !self.shares(resource));
        let Some(what) = isolation.and_then(|it| outside(cmd, &it.namespace())) else {
            return Ok(());
        };
        bail!(
            "a command of {resource} cannot be isolated, since it changes {what}: {cmd}\nLeave that \
             name out. To let all checkouts run the command there, add `shared: [{resource}]` to \
             kilter.yaml"
        )
    }

    /// The command with each `localhost:PORT` moved as that port was. It would otherwise talk to the
    /// checkout that is not isolated.
    pub fn with_own_ports(&self, cmd: &Cmd) -> Cmd {
        let mut moved = cmd.clone();
        if self.isolation.is_none() {
            return moved;
        }
        let follow = |found: &Captures| {
            let port = found[2].parse().ok().and_then(|written| self.moved_port(written));
            port.map_or_else(|| found[0].to_owned(), |port| format!("{}:{port}", &found[1]))
        };
        let rewrite = |text: &str| ADDRESS.replace_all(text, follow).into_owned();
        moved.env.iter_mut().for_each(|(_, value)| *value = rewrite(value));
        match &mut moved.argv[..] {
            argv if !enters_container(cmd) => argv.iter_mut().for_each(|it| *it = rewrite(it)),
            // The lines of a here-document may be for the container too.
            [_, flag, script, ..] if flag == "-c" && !script.contains("<<") => {
                let one =
                    |it| if enters_container(&Cmd::shell(it)) { it.into() } else { rewrite(it) };
                *script = simple_commands(script).map(one).collect();
            }
            _ => {}
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Isolation;

    #[test]
    fn only_a_namespace_that_is_spelled_out_for_kubectl_or_helm_counts() {
        let named = |cmd: Cmd| named_namespaces(&cmd).join(" ");
        let script = |script| named(Cmd::shell(script));
        assert_eq!(script("helm install -n a x . >&2 && kubectl get all --namespace='b'"), "a b");
        assert_eq!(script("kubectl -n \"$NS\" get all | head -n 5; echo -n done"), "");
        assert_eq!(script("helm install x . \\\n  -n e\nkubectl exec a -- tail -n 5"), "e");
        assert_eq!(named(Cmd::new(["/bin/kubectl", "apply", "--namespace=c"])), "c");
        let env = vec![("NAMESPACE".into(), "d".into())];
        assert_eq!(named(Cmd { env, ..Cmd::new(["python3", "helm-apply-helper.py"]) }), "d");
    }

    #[test]
    fn rendering_needs_no_cluster() {
        assert!(calls_cluster(&Cmd::shell("echo a | kubectl apply -f -")));
        assert!(!calls_cluster(&Cmd::new(["helm", "template", "chart"])));
    }

    #[test]
    fn a_command_reaches_outside_only_if_it_changes_something_there() {
        for (script, expected) in [
            ("helm uninstall -n shop db", "the namespace shop"),
            ("echo $(kubectl --namespace=shop rollout restart deploy/a)", "the namespace shop"),
            (
                "kubectl create cm a -n shop --dry-run=client | kubectl apply -f -",
                "the namespace shop",
            ),
            ("kubectl delete ns shop", "the namespace shop"),
            ("docker compose -p shop down -v", "the Compose project shop"),
            ("kubectl -n kilter-a delete pod a; kubectl delete pod b", ""),
            ("kubectl -n shop wait --for=condition=Ready pod/a && kubectl create ns b", ""),
            ("kubectl create secret generic a -n shop --dry-run=client", ""),
            ("helm template install . -n shop", ""),
            ("docker compose -p kilter-a_shop down; docker compose run -p 80 a", ""),
        ] {
            let found = outside(&Cmd::shell(script), "kilter-a");
            assert_eq!(found.unwrap_or_default(), expected, "{script}");
        }
    }

    #[test]
    fn a_moved_port_is_followed_but_not_into_a_container() {
        let checkout = Checkout { isolation: Some(Isolation::default()), ..Checkout::default() };
        checkout.moved_ports.lock().insert(80, 180);
        let moved = |script| checkout.with_own_ports(&Cmd::shell(script)).to_string();
        assert_eq!(moved("a localhost:80/b [::1]:80"), "a localhost:180/b [::1]:180");
        assert_eq!(
            moved("docker exec a sh -c 'b; c localhost:80' && d localhost:80"),
            "docker exec a sh -c 'b; c localhost:80' && d localhost:180"
        );
        assert_eq!(moved("docker run --net=host a [::1]:80"), "docker run --net=host a [::1]:180");
        for script in ["a localhost:8080 notlocalhost:80", "kubectl exec a -- curl localhost:80"] {
            assert_eq!(moved(script), script);
        }
    }
}
