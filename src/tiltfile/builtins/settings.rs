//! Settings of the whole Tiltfile.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use semver::Version;

use super::phrases::NO_EFFECT;
use crate::{
    formats::{go::parse_duration, reference::Reference},
    model::{Registry, TILT_VERSION},
    tiltfile::{
        ignores::ignore_rules,
        language::{Arg, Builtin, Call, builtins},
    },
};

pub static BUILTINS: &[Builtin] = builtins! {
    /// Sets the trigger mode of every resource that has none of its own. It can be called only once.
    action "trigger_mode" (
        "trigger_mode": MODE => "`TRIGGER_MODE_AUTO` or `TRIGGER_MODE_MANUAL`.",
    ) = |c| {
        c.session().declared().trigger_mode = Some(c.arg("trigger_mode").trigger_mode()?);
        once(c)
    };
    /// Pushes every image to a registry of your choice, without a change to your manifests.
    ///
    /// `gcr.io/a/b` becomes `HOST/gcr.io_a_b`. A registry that the cluster announces comes first. It can
    /// be called only once, and not in a project with Compose services.
    action "default_registry" (
        "host": STRING => "The registry, with any path: `localhost:5000` or `ghcr.io/me`.",
        "host_from_cluster": STRING = "" => "The same registry as the cluster reaches it, if that differs.",
        "single_name": STRING = "" => "One repository for all the images, which then differ by their tags.",
    ) = default_registry;
    /// Sets how resources are updated. What a call leaves out stays as it was.
    action "update_settings" (
        "max_parallel_updates": INT | NONE = None => "How many updates may run at once. By default, three build while earlier ones are deployed.",
        "k8s_upsert_timeout_secs": INT | NONE = 30 => "The seconds that applying one object may take.",
        "suppress_unused_image_warnings": TEXTS = [] => "Images that may go unused without a warning. `'*'` stands for all.",
        "k8s_server_side_apply": STRING + BLOB = "auto" => "With the string `'true'`, objects are applied server-side. `'false'` and `'auto'` turn that off.",
    ) = update_settings;
    /// Sets the patience of `kilter ci`. Each value is a duration, such as `'90s'` or `'1h30m'`.
    action "ci_settings" (
        "k8s_grace_period": STRING = _ => "How long after its deploy a pod may be in error. By default, not at all.",
        "timeout": STRING = _ => "How long the whole run may take. It overrides `--timeout`, which is 30 minutes by default.",
        "readiness_timeout": STRING = "5m" => "How long a running server may stay unready.",
    ) = ci_settings;
    /// Ignores changes to some files everywhere, as `.tiltignore` does. Builds still get those files.
    action "watch_settings" (
        "ignore": TEXTS = [] => "Patterns, as in `.dockerignore`. They start from the Tiltfile's folder.",
    ) = |c| {
        let rules = ignore_rules(&c.session().dir(), c.arg("ignore").texts()?)?;
        c.session().declared().watch_ignores.extend(rules);
        Ok(())
    };
    /// Sets when kilter removes the old images that it has built.
    action "docker_prune_settings" (
        "disable": BOOL = False => "Turns pruning off.",
        "max_age_mins": INT = 360 => "The minutes after which an image counts as old.",
        "num_builds": INT = _ => "Prunes after this many builds. It cannot be given with `interval_hrs`.",
        "interval_hrs": INT = 1 => "The hours between two prunings.",
        "keep_recent": INT = 2 => "How many of an image's newest old builds are kept.",
    ) = prune_settings;
    /// Fails the load unless the Tiltfile API has a version that you need.
    action "version_settings" (
        "check_updates": BOOL = True => NO_EFFECT,
        "constraint": STRING = "" => "Such as `'>=0.33.0 <1.0.0'`. It is compared with the version that `kilter version` prints first.",
    ) = version_settings;
    /// Sets whether the values of Kubernetes Secrets are hidden in logs. By default they are.
    action "secret_settings" ("disable_scrub": BOOL => "With `True`, they are shown.") = |c| {
        let disabled = c.arg("disable_scrub").bool()?;
        c.session().declared().options.shows_secrets = disabled;
        c.session().output.disable_scrub(disabled);
        Ok(())
    };
};

/// These serve only Tilt's web UI, cloud and analytics. They are checked, and do nothing.
pub static WITHOUT_EFFECT: &[Builtin] = builtins! {
    /// Turns Tilt's analytics on or off. kilter has none.
    action "analytics_settings" ("enable": BOOL => NO_EFFECT) = |_| Ok(());
    /// Adds tags to Tilt's analytics. kilter has none.
    action "experimental_analytics_report" ("tags": MAP => NO_EFFECT) = |c| c.arg("tags").map().map(drop);
    /// Names a command that gets Tilt's traces. kilter never runs it. It can be called only once.
    action "experimental_telemetry_cmd" (
        "cmd": COMMAND => NO_EFFECT,
        "cmd_bat": ANY = _ => NO_EFFECT,
        "period": STRING = "60s" => NO_EFFECT,
        "dir": PATH | NONE + ANY = None => NO_EFFECT,
    ) = |c| {
        c.arg("cmd").argv()?.context("cmd cannot be empty")?;
        c.arg("period").optional(Arg::duration)?;
        once(c)
    };
    /// Once set up Tilt's metrics. kilter has none.
    action "experimental_metrics_settings" (
        "*values": ANY => NO_EFFECT,
        "**named": ANY => NO_EFFECT,
    ) = |_| Ok(());
    /// Names a team in Tilt's cloud, which kilter does not use. It can be called only once.
    action "set_team" ("team_id": STRING => NO_EFFECT) = |c| {
        c.arg("team_id").filled_str()?.context("team_id cannot be empty")?;
        once(c)
    };
    /// Turns on one of Tilt's feature flags. None of them changes kilter.
    action "enable_feature" ("msg": STRING => "The flag, which must be one that Tilt knows.") = feature;
    /// Turns off one of Tilt's feature flags. None of them changes kilter.
    action "disable_feature" ("msg": STRING => "The flag, which must be one that Tilt knows.") = feature;
    /// Hides the snapshot button of Tilt's web UI, which kilter does not have.
    action "disable_snapshots" () = |_| Ok(());
};

impl Arg<'_, '_> {
    /// As Go writes it: `90s`, `1h30m`.
    pub fn duration(self) -> Result<Duration> {
        parse_duration(&self.str()?).map_err(|problem| self.invalid(problem))
    }
}

fn once(call: &Call) -> Result<()> {
    match call.session().declared().called_once.insert(call.builtin.name, call.site()) {
        Some(first) => bail!("can only be called once. It was already called at {first}"),
        None => Ok(()),
    }
}

fn default_registry(call: &Call) -> Result<()> {
    let registry = Registry {
        host: call.arg("host").str()?,
        host_from_cluster: call.arg("host_from_cluster").filled_str()?,
        single_name: call.arg("single_name").filled_str()?,
    };
    for host in [&registry.host].into_iter().chain(&registry.host_from_cluster) {
        let sample = format!("{host}/a");
        let names_registry = Reference::parse(&sample)
            .is_ok_and(|image| format!("{}/{}", image.domain, image.path) == sample);
        ensure!(
            names_registry,
            "{host:?} must start with a registry's domain or port, such as docker.io/me or localhost:5000"
        );
    }
    ensure!(
        call.session().declared().options.default_registry.replace(registry).is_none(),
        "default registry already defined"
    );
    once(call)
}

fn update_settings(call: &Call) -> Result<()> {
    let positive = |name| {
        call.arg(name).or_none().optional(|arg| match arg.int::<i32>()? {
            count @ 1.. => Ok(count as usize),
            count => Err(arg.invalid(format_args!("must be at least 1, not {count}"))),
        })
    };
    let declared = &mut *call.session().declared();
    declared.unused_images_allowed.extend(call.arg("suppress_unused_image_warnings").texts()?);
    let options = &mut declared.options;
    options.max_parallel_updates =
        positive("max_parallel_updates")?.or(options.max_parallel_updates);
    if let Some(seconds) = positive("k8s_upsert_timeout_secs")? {
        options.upsert_timeout = Duration::from_secs(seconds as u64);
    }
    let server_side = call.arg("k8s_server_side_apply").choice(&[
        ("true", true),
        ("false", false),
        ("auto", false),
    ])?;
    options.server_side_apply = server_side.unwrap_or(options.server_side_apply);
    Ok(())
}

fn ci_settings(call: &Call) -> Result<()> {
    let ci = &mut call.session().declared().options.ci;
    for (name, setting) in [
        ("k8s_grace_period", &mut ci.k8s_grace_period),
        ("timeout", &mut ci.timeout),
        ("readiness_timeout", &mut ci.readiness_timeout),
    ] {
        *setting = call.arg(name).optional(Arg::duration)?.or(*setting);
    }
    Ok(())
}

fn prune_settings(call: &Call) -> Result<()> {
    let nonzero = |name| {
        call.arg(name).int::<u32>().map(|count| Some(u64::from(count)).filter(|&count| count > 0))
    };
    let (builds, hours) = (nonzero("num_builds")?, nonzero("interval_hrs")?);
    ensure!(builds.is_none() || hours.is_none(), "can't specify both num_builds and interval_hrs");
    let prune = &mut call.session().declared().options.prune;
    prune.enabled = !call.arg("disable").bool()?;
    prune.num_builds = builds.map(|count| count as usize);
    prune.interval = hours.map_or(prune.interval, Duration::from_hours);
    prune.max_age = nonzero("max_age_mins")?.map_or(prune.max_age, Duration::from_mins);
    prune.keep_recent = call.arg("keep_recent").optional(Arg::int)?.unwrap_or(prune.keep_recent);
    Ok(())
}

fn version_settings(call: &Call) -> Result<()> {
    call.arg("check_updates").bool()?;
    let Some(constraint) = call.arg("constraint").filled_str()? else { return Ok(()) };
    let met = satisfies(&TILT_VERSION.parse()?, &constraint)
        .with_context(|| format!("cannot parse the version constraint {constraint:?}"))?;
    ensure!(
        met,
        "kilter implements Tilt {TILT_VERSION}, which doesn't match the constraint {constraint:?}"
    );
    Ok(())
}

/// Comparisons between spaces must all hold, and `||` separates alternatives.
fn satisfies(version: &Version, constraint: &str) -> Option<bool> {
    let is_sign = |c| "<>=!".contains(c);
    let mut any = false;
    for alternative in constraint.split("||") {
        let (mut rest, mut all) = (alternative.trim(), true);
        while !rest.is_empty() {
            let (sign, after) = rest.split_at(rest.find(|c| !is_sign(c))?);
            let (bound, after) =
                after.trim_start().split_once(' ').unwrap_or((after.trim_start(), ""));
            let order = match bound.split_once(".x") {
                Some((fixed, _)) => {
                    let fixed: Vec<u64> =
                        fixed.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
                    [version.major, version.minor].get(..fixed.len())?.cmp(&fixed)
                }
                None => version.cmp_precedence(&bound.parse().ok()?),
            };
            all &= match sign {
                "" | "=" | "==" => order.is_eq(),
                "!" | "!=" => order.is_ne(),
                "<" => order.is_lt(),
                "<=" => order.is_le(),
                ">" => order.is_gt(),
                ">=" => order.is_ge(),
                _ => return None,
            };
            rest = after.trim_start();
        }
        any |= all;
    }
    Some(any)
}

fn feature(call: &Call) -> Result<()> {
    const KNOWN: &str = "snapshots cluster_refresh multiple_containers_per_pod events update_history facets \
        labels live_update_v2 disable_resources bulk_disable_resources offline_snapshot_creation";
    let flag = call.arg("msg").str()?;
    ensure!(KNOWN.split(' ').any(|known| known == flag), "Unknown feature flag: {flag}");
    Ok(())
}
