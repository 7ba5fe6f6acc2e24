//! The finding on one pod, with the cause of any trouble first.

use jiff::Timestamp;

use super::Finding;
use crate::{
    k8s::follow::pod::{ContainerView, PodView},
    model::Health,
};

/// Reasons for waiting that only an edit mends. Others, such as a missing Secret, often pass.
const NO_IMAGE: [&str; 4] =
    ["ErrImagePull", "ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName"];

/// What is wrong with a container, from the least to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    Delayed,
    Exited,
    InitExited,
    NoImage,
}

pub fn judge(pod: &PodView, now: Timestamp) -> Finding {
    let is_done = |it: &ContainerView| it.init || (it.has_succeeded() && !it.must_keep_running);
    // Sidecars are killed once the rest is done, which is no fault.
    let suspects = if pod.containers.iter().all(is_done) { &[] } else { &pod.containers[..] };
    let faults = suspects.iter().rev().filter_map(|container| fault(container, now));
    let (fault, cause) = faults.max_by_key(|(fault, _)| *fault).unzip();
    let health = match (&*pod.summary.phase, fault) {
        ("Succeeded", _) => return Finding::new(Health::Completed, describe(pod)),
        ("Failed", _) | (_, Some(Fault::NoImage)) | ("Pending", Some(Fault::InitExited)) => {
            Health::Crashed
        }
        (_, Some(Fault::Exited | Fault::InitExited)) => Health::Failing,
        ("Running", _) if pod.is_ready() => Health::Ready,
        ("Running", _) => Health::Starting,
        _ => Health::Pending,
    };
    match pod.complaint.clone().or(cause) {
        Some(cause) => Finding::trouble(health, format!("{cause} ({})", describe(pod))),
        None => Finding::new(health, describe(pod)),
    }
}

pub fn lacks_an_image(pod: &PodView) -> bool {
    let mut reasons = pod.containers.iter().filter_map(|container| container.waiting.as_ref());
    reasons.any(|(reason, _)| NO_IMAGE.contains(&&**reason))
}

fn describe(pod: &PodView) -> String {
    let restarts: u32 = pod.containers.iter().map(|container| container.summary.restarts).sum();
    let plural = if restarts == 1 { "" } else { "s" };
    format!("pod {} {}, {restarts} restart{plural}", pod.summary.name, pod.summary.status)
}

fn fault(container: &ContainerView, now: Timestamp) -> Option<(Fault, String)> {
    let (name, image) = (&container.summary.name, &container.summary.image);
    let waiting = container.waiting.as_ref().map(|(reason, message)| (&**reason, message));
    let backs_off = waiting.is_some_and(|(reason, _)| reason == "CrashLoopBackOff");
    let crash = match waiting {
        Some(("ContainerCreating" | "PodInitializing", _)) => return None,
        Some((reason, message)) if NO_IMAGE.contains(&reason) => {
            let cause = format!("cannot pull its image {image} for container {name} ({reason})");
            return Some((Fault::NoImage, format!("{cause}: {message}")));
        }
        Some(("CrashLoopBackOff" | "RunContainerError", _)) if container.exit.is_some() => {
            container.exit.as_ref()?
        }
        Some((reason, message)) => {
            let cause = format!("cannot start container {name} ({reason}): {message}");
            return Some((Fault::Delayed, cause));
        }
        None if container.terminated || now < container.steady_at()? => container.crash()?,
        None => return None,
    };
    let loops = backs_off || (container.summary.restarts > 0 && container.crashed_early());
    let cause = match (&*crash.reason, loops) {
        ("OOMKilled", _) => {
            let often = if loops { ", in a crash loop" } else { "" };
            format!("out of memory{often}: container {name} (OOMKilled, exit code {})", crash.code)
        }
        (_, true) => format!("crash loop: container {name} {crash}"),
        (_, false) => format!("{crash}: container {name}"),
    };
    Some((if container.init { Fault::InitExited } else { Fault::Exited }, cause))
}
