//! Whether an object that exceeds a ResourceQuota now would fit once others have gone.
//!
//! The server names only the first quota that is exceeded, so all of them are worked out here.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::k8s::{
    api::{Api, Error, ObjectPaths, Result, escape},
    manifest::{is_a, items, quantity, set, text},
};

/// In thousandths, by the name that a quota has for it.
type Usage = BTreeMap<String, i128>;

const ONE: i128 = 1000;

pub fn is_exceeded(error: &Error) -> bool {
    error.is(403) && error.message.contains("exceeded quota: ") && !error.is_denial()
}

/// `leaving` are of the same kind as `new`, and `refusal` is what the server said of it.
pub async fn check(
    api: &Api,
    place: &ObjectPaths,
    leaving: &[Value],
    new: &Value,
    refusal: Error,
) -> Result<()> {
    let namespace = escape(place.id.namespace.as_deref().unwrap_or_default());
    let [quotas, ranges] =
        ["resourcequotas", "limitranges"].map(|it| format!("/api/v1/namespaces/{namespace}/{it}"));
    let (quotas, ranges) = tokio::try_join!(api.list(&quotas), api.list(&ranges))
        .map_err(|error| Error::invalid(format!("{refusal}; {error}")))?;
    let new = with_defaults(new.clone(), &ranges);
    let mut needed = usage(place, &new);
    // The server's own figures include what its webhooks add.
    needed.extend(requested(&refusal.message));

    for quota in quotas.iter().filter(|quota| covers(quota, &new)) {
        let leaving = leaving.iter().filter(|old| covers(quota, old));
        let freed = leaving.map(|old| usage(place, old)).fold(Usage::new(), sum);
        let used = amounts(&quota["status"]["used"]);
        for (name, hard) in amounts(&quota["status"]["hard"]) {
            let [needed, used, freed] =
                [&needed, &used, &freed].map(|usage| usage.get(&name).copied().unwrap_or(0));
            let room = hard - (used - freed).max(0);
            if needed > 0 && needed > room {
                let [needed, room] = [needed, room.max(0)].map(|it| it as f64 / ONE as f64);
                return Err(Error::invalid(format!(
                    "exceeded quota: {}: it needs {name}={needed}, and {room} would be free",
                    text(quota, "/metadata/name")
                )));
            }
        }
    }
    Ok(())
}

/// From `exceeded quota: q, requested: cpu=2,pods=1, used: ...`.
fn requested(message: &str) -> impl Iterator<Item = (String, i128)> {
    let list = message.split_once("requested: ").and_then(|(_, rest)| rest.split(", ").next());
    let pairs = list.unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
    pairs.filter_map(|(name, amount)| Some((name.to_owned(), quantity(&amount.into())?)))
}

fn usage(place: &ObjectPaths, object: &Value) -> Usage {
    let plural = place.collection.rsplit('/').next().unwrap_or_default();
    let counted = match place.id.group() {
        "" => format!("count/{plural}"),
        group => format!("count/{plural}.{group}"),
    };
    let mut usage = Usage::from([(counted, ONE)]);
    let spec = &object["spec"];
    if is_a(&place.id, "Pod") {
        if matches!(text(object, "/status/phase"), "Succeeded" | "Failed") {
            return usage;
        }
        for side in ["requests", "limits"] {
            for (name, amount) in pod_total(spec, side) {
                usage.insert(format!("{side}.{name}"), amount);
                usage.extend((side == "requests").then_some((name, amount)));
            }
        }
    } else if is_a(&place.id, "Service") {
        let balanced = spec["type"] == "LoadBalancer";
        let on_all_ports = spec["type"] == "NodePort"
            || balanced && spec["allocateLoadBalancerNodePorts"] != false;
        let ports = items(&spec["ports"]).iter();
        let ports = ports.filter(|port| on_all_ports || port["nodePort"].as_u64() > Some(0));
        usage.insert("services.nodeports".into(), ONE * ports.count() as i128);
        usage.insert("services.loadbalancers".into(), ONE * i128::from(balanced));
    }
    usage.extend(place.id.group().is_empty().then(|| (plural.to_owned(), ONE)));
    usage
}

/// The most that a pod's containers ask for at one time. Init containers run one by one, except for
/// sidecars, which go on running.
fn pod_total(spec: &Value, side: &str) -> Usage {
    let of = |holder: &Value| amounts(&holder["resources"][side]);
    let (mut running, mut peak) = (Usage::new(), Usage::new());
    for init in items(&spec["initContainers"]) {
        let during = sum(running.clone(), of(init));
        if init["restartPolicy"] == "Always" {
            running = during.clone();
        }
        peak = combine(peak, during, i128::max);
    }
    let running = items(&spec["containers"]).iter().map(of).fold(running, sum);
    let mut total = combine(peak, running, i128::max);
    total.extend(of(spec));
    let mut overhead = amounts(&spec["overhead"]);
    overhead.retain(|name, _| side == "requests" || total.contains_key(name));
    sum(total, overhead)
}

/// A container requests what it is limited to, and then gets its namespace's defaults.
fn with_defaults(mut pod: Value, ranges: &[Value]) -> Value {
    let rules = ranges.iter().flat_map(|range| items(&range["spec"]["limits"]));
    let rules: Vec<_> = rules.filter(|rule| rule["type"] == "Container").collect();
    for list in ["/spec/initContainers", "/spec/containers"] {
        for container in pod.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let own_limits = container["resources"]["limits"].clone();
            let defaults = rules.iter().flat_map(|rule| {
                [("limits", &rule["default"]), ("requests", &rule["defaultRequest"])]
            });
            for (side, values) in [("requests", &own_limits)].into_iter().chain(defaults) {
                for (name, value) in values.as_object().into_iter().flatten() {
                    if container["resources"][side][name].is_null() {
                        set(container, &["resources", side, name], value.clone());
                    }
                }
            }
        }
    }
    pod
}

/// Whether an object is within all of a quota's scopes.
fn covers(quota: &Value, object: &Value) -> bool {
    let spec = &object["spec"];
    let best_effort = ["requests", "limits"].into_iter().all(|side| {
        let total = pod_total(spec, side);
        ["cpu", "memory"].iter().all(|name| total.get(*name).is_none_or(|amount| *amount == 0))
    });
    let within = |scope: &Value, rule: &Value| {
        let class = &spec["priorityClassName"];
        object["kind"] == "Pod"
            && match (scope.as_str().unwrap_or_default(), text(rule, "/operator")) {
                ("Terminating", _) => !spec["activeDeadlineSeconds"].is_null(),
                ("NotTerminating", _) => spec["activeDeadlineSeconds"].is_null(),
                ("BestEffort", _) => best_effort,
                ("NotBestEffort", _) => !best_effort,
                ("PriorityClass", "In") => items(&rule["values"]).contains(class),
                ("PriorityClass", "NotIn") => !items(&rule["values"]).contains(class),
                ("PriorityClass", "DoesNotExist") => class.is_null(),
                ("PriorityClass", _) => !class.is_null(),
                ("CrossNamespacePodAffinity", _) => {
                    let affinity = spec["affinity"].to_string();
                    affinity.contains(r#""namespaces":"#)
                        || affinity.contains(r#""namespaceSelector":"#)
                }
                _ => false,
            }
    };
    let rules = items(&quota["spec"]["scopeSelector"]["matchExpressions"]);
    items(&quota["spec"]["scopes"]).iter().all(|scope| within(scope, &Value::Null))
        && rules.iter().all(|rule| within(&rule["scopeName"], rule))
}

fn amounts(quantities: &Value) -> Usage {
    let entries = quantities.as_object().into_iter().flatten();
    entries.filter_map(|(name, value)| Some((name.clone(), quantity(value)?))).collect()
}

fn sum(a: Usage, b: Usage) -> Usage {
    combine(a, b, i128::saturating_add)
}

fn combine(mut a: Usage, b: Usage, both: fn(i128, i128) -> i128) -> Usage {
    for (name, amount) in b {
        let total = a.entry(name).or_default();
        *total = both(*total, amount);
    }
    a
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_needs_its_peak() {
        let asking = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
        let mut sidecar = asking("100m");
        sidecar["restartPolicy"] = "Always".into();
        let total = |init: &str| {
            let spec = json!({
                "initContainers": [sidecar, asking(init)],
                "containers": [asking("200m"), asking("0.3")],
                "overhead": {"cpu": "1m"},
            });
            pod_total(&spec, "requests")["cpu"]
        };
        assert_eq!([total("10m"), total("2")], [601, 2101]);
    }

    #[test]
    fn a_limit_is_the_request_before_a_namespaces_default_is() {
        let rule = json!({"type": "Container", "default": {"cpu": 1, "memory": "2Ki"},
            "defaultRequest": {"cpu": 1, "memory": "1Ki"}});
        let pod = json!({"spec": {"containers": [{"resources": {"limits": {"cpu": 3}}}]}});
        let pod = with_defaults(pod, &[json!({"spec": {"limits": [rule]}})]);
        let expected =
            json!({"limits": {"cpu": 3, "memory": "2Ki"}, "requests": {"cpu": 3, "memory": "1Ki"}});
        assert_eq!(pod["spec"]["containers"][0]["resources"], expected);
    }

    #[test]
    fn a_quota_covers_what_is_within_all_its_scopes() {
        let rule = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["high"]});
        let quota = json!({"spec": {"scopes": ["BestEffort"],
            "scopeSelector": {"matchExpressions": [rule]}}});
        let pod = |class: &str, cpu: u32| {
            let containers = json!([{"resources": {"limits": {"cpu": cpu}}}]);
            json!({"kind": "Pod", "spec": {"priorityClassName": class, "containers": containers}})
        };
        let covered = [pod("high", 0), pod("low", 0), pod("high", 1)].map(|it| covers(&quota, &it));
        assert_eq!(covered, [true, false, false]);
        assert!(covers(&json!({}), &json!({"kind": "Secret"})));
    }
}
