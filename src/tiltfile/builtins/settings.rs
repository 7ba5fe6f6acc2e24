//! Settings of the whole Tiltfile.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use semver::Version;

use crate::{
    formats::{go::parse_duration, reference::Reference},
    model::{Registry, TILT_VERSION},
    tiltfile::{
        ignores::ignore_rules,
        language::{Arg, Builtin, Call},
    },
};

pub static BUILTINS: &[Builtin] = &[
    Builtin::action("trigger_mode", "trigger_mode", |c| {
        c.session().declared().trigger_mode = Some(c.arg("trigger_mode").trigger_mode()?);
        once(c)
    }),
    Builtin::action("default_registry", "host | host_from_cluster single_name", default_registry),
    Builtin::action(
        "update_settings",
        "| max_parallel_updates k8s_upsert_timeout_secs suppress_unused_image_warnings k8s_server_side_apply",
        update_settings,
    ),
    Builtin::action("ci_settings", "| k8s_grace_period timeout readiness_timeout", ci_settings),
    Builtin::action("watch_settings", "| ignore", |c| {
        let rules = ignore_rules(&c.session().dir(), c.arg("ignore").texts()?)?;
        c.session().declared().watch_ignores.extend(rules);
        Ok(())
    }),
    Builtin::action(
        "docker_prune_settings",
        "| disable max_age_mins num_builds interval_hrs keep_recent",
        prune_settings,
    ),
    Builtin::action("version_settings", "| check_updates constraint", version_settings),
    Builtin::action("secret_settings", "disable_scrub", |c| {
        c.arg("disable_scrub").bool().map(|disabled| c.session().output.disable_scrub(disabled))
    }),
    // The rest serve only Tilt's web UI, cloud and analytics. They are checked, and do nothing.
    Builtin::action("analytics_settings", "enable", |c| c.arg("enable").bool().map(drop)),
    Builtin::action("experimental_analytics_report", "tags", |c| c.arg("tags").map().map(drop)),
    Builtin::action("experimental_telemetry_cmd", "cmd | cmd_bat period dir", |c| {
        c.arg("cmd").argv()?.context("cmd cannot be empty")?;
        c.arg("period").optional(Arg::duration)?;
        once(c)
    }),
    Builtin::action("experimental_metrics_settings", "* **", |_| Ok(())),
    Builtin::action("set_team", "team_id", |c| {
        c.arg("team_id").filled_str()?.context("team_id cannot be empty")?;
        once(c)
    }),
    Builtin::action("enable_feature", "msg", feature),
    Builtin::action("disable_feature", "msg", feature),
    Builtin::action("disable_snapshots", "", |_| Ok(())),
];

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
