//! The kinds that Kubernetes itself serves.

use super::Verdict::{Degraded, Failed, Progressing, Ready};
use super::{Health, Object, Verdict, exists, pods, suspended_by, unobserved, workloads};

/// Groups whose kinds, but for those with a rule, take effect by existing. They are named in full
/// because custom resources live under `k8s.io` too.
const PASSIVE_GROUPS: [&str; 11] = [
    "admissionregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

pub fn assess(object: Object) -> Option<Health> {
    let rule: fn(Object) -> Health = match (object.group(), object.kind()) {
        ("apps", "Deployment") if object.is_true("/spec/paused") => {
            return Some(suspended_by("spec.paused"));
        }
        ("apps", "Deployment") => workloads::deployment,
        ("apps", "StatefulSet") => workloads::stateful_set,
        ("apps", "DaemonSet") => workloads::daemon_set,
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workloads::replica_set,
        ("batch", "Job") => pods::job,
        ("batch", "CronJob") => cron_job,
        ("", "Pod") => pods::pod,
        ("", "Service") => service,
        ("", "PersistentVolumeClaim") => claim,
        ("", "PersistentVolume") => volume,
        ("", "Namespace") => namespace,
        ("", "Node") => |node| by_condition(node, "Ready", Degraded),
        ("networking.k8s.io", "Ingress") => load_balancer,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition,
        ("apiregistration.k8s.io", "APIService") => |api| by_condition(api, "Available", Degraded),
        ("autoscaling", "HorizontalPodAutoscaler") => autoscaler,
        ("policy", "PodDisruptionBudget") => disruption_budget,
        ("certificates.k8s.io", "CertificateSigningRequest") => signing_request,
        ("storage.k8s.io", "VolumeAttachment") => attachment,
        ("", "ConfigMap" | "Endpoints" | "Event" | "LimitRange" | "PodTemplate")
        | ("", "ResourceQuota" | "Secret" | "ServiceAccount")
        | ("apps", "ControllerRevision")
        | ("resource.k8s.io", "DeviceClass" | "ResourceClaimTemplate" | "ResourceSlice") => {
            return Some(exists());
        }
        (group, _) => return PASSIVE_GROUPS.contains(&group).then(exists),
    };
    Some(object.stale().unwrap_or_else(|| rule(object)))
}

fn by_condition(object: Object, kind: &str, otherwise: Verdict) -> Health {
    object.condition(kind).map_or_else(unobserved, |condition| {
        condition.means(if condition.is_true() { Ready } else { otherwise })
    })
}

fn cron_job(job: Object) -> Health {
    if job.is_true("/spec/suspend") {
        return suspended_by("spec.suspend");
    }
    Ready.because("Scheduled", "it runs on its schedule")
}

fn service(service: Object) -> Health {
    if service.text("/spec/type") == "LoadBalancer" {
        return load_balancer(service);
    }
    Ready.because("Exists", "it needs no load balancer")
}

fn load_balancer(object: Object) -> Health {
    let address = object
        .items("/status/loadBalancer/ingress")
        .flat_map(|ingress| [ingress.text("/hostname"), ingress.text("/ip")])
        .find(|address| !address.is_empty());
    match address {
        Some(address) => Ready.because("AddressAssigned", format!("its address is {address}")),
        None => Progressing.because("NoAddress", "no load balancer has given it an address yet"),
    }
}

fn claim(claim: Object) -> Health {
    let condition = |kinds: [&str; 2]| kinds.iter().find_map(|kind| claim.true_condition(kind));
    if let Some(error) = condition(["ControllerResizeError", "NodeResizeError"]) {
        return error.means(Degraded);
    }
    if let Some(resizing) = condition(["Resizing", "FileSystemResizePending"]) {
        return resizing.means(Progressing);
    }
    match claim.text("/status/phase") {
        "Bound" => Ready.because("Bound", "it is bound to a volume"),
        "Lost" => Failed.because("Lost", "its volume no longer exists"),
        _ => Progressing.because("Pending", "it is not bound to a volume yet"),
    }
}

fn volume(volume: Object) -> Health {
    match volume.text("/status/phase") {
        "Available" => Ready.because("Available", "it is free to be claimed"),
        "Bound" => Ready.because("Bound", "it is bound to a claim"),
        "Released" => Progressing.because("Released", "its claim is gone, and it is not reclaimed"),
        "Failed" => Failed.because("ReclaimFailed", volume.text("/status/message")),
        _ => Progressing.because("Pending", "it is not available yet"),
    }
}

fn namespace(namespace: Object) -> Health {
    match namespace.text("/status/phase") {
        "Active" => Ready.because("Active", "it is active"),
        "Terminating" => Progressing.because("Terminating", "it is being deleted"),
        _ => unobserved(),
    }
}

fn definition(definition: Object) -> Health {
    match definition.false_condition("NamesAccepted") {
        Some(conflict) => conflict.means(Failed),
        None => by_condition(definition, "Established", Progressing),
    }
}

fn autoscaler(autoscaler: Object) -> Health {
    if let Some(unable) = autoscaler.false_condition("AbleToScale") {
        return unable.means(Degraded);
    }
    match autoscaler.condition("ScalingActive") {
        Some(active) if active.is_true() => active.means(Ready),
        // The autoscaler's target was scaled to zero on purpose.
        Some(idle) if idle.reason() == "ScalingDisabled" => idle.means(Ready),
        Some(inactive) => inactive.means(Degraded),
        None => unobserved(),
    }
}

fn disruption_budget(budget: Object) -> Health {
    if budget.observed_generation().is_none() {
        return unobserved();
    }
    let healthy = budget.count("/status/currentHealthy");
    let desired = budget.count("/status/desiredHealthy");
    let message = format!("{healthy} pods are healthy, and it needs {desired}");
    if healthy < desired {
        return Progressing.because("InsufficientPods", message);
    }
    Ready.because("SufficientPods", message)
}

fn signing_request(request: Object) -> Health {
    match ["Denied", "Failed"].iter().find_map(|kind| request.true_condition(kind)) {
        Some(refusal) => refusal.means(Failed),
        None if request.is_set("/status/certificate") => Ready.because("Issued", "it is signed"),
        None => Progressing.because("Pending", "no certificate has been issued yet"),
    }
}

fn attachment(attachment: Object) -> Health {
    match attachment.text("/status/attachError/message") {
        _ if attachment.is_true("/status/attached") => Ready.because("Attached", "it is attached"),
        "" => Progressing.because("Attaching", "it is not attached yet"),
        error => Degraded.because("AttachError", error),
    }
}
