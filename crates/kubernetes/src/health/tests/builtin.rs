use super::*;

#[test]
fn a_deployment_is_ready_when_only_new_pods_remain_and_all_are_available() {
    let deployment = |status: &str, verdict, reason| {
        let fields = format!("spec: {{replicas: 2}}, status: {{{status}}}");
        check("apps/v1 Deployment", &fields, verdict, reason);
    };
    let done = "replicas: 2, updatedReplicas: 2, availableReplicas: 2";
    deployment(done, Ready, "Available");
    deployment(&format!("{done}, observedGeneration: 4"), Progressing, "StaleStatus");
    deployment("replicas: 2, updatedReplicas: 1, availableReplicas: 2", Progressing, "RollingOut");
    deployment("replicas: 3, updatedReplicas: 2, availableReplicas: 2", Progressing, "ScalingDown");
    deployment("replicas: 2, updatedReplicas: 2, availableReplicas: 1", Progressing, "RollingOut");
    deployment(&conditions("ReplicaFailure=True/FailedCreate"), Degraded, "FailedCreate");

    let late = conditions("Progressing=False/ProgressDeadlineExceeded");
    deployment(&format!("{late}, observedGeneration: 5"), Failed, "ProgressDeadlineExceeded");
    deployment(&format!("{late}, observedGeneration: 4"), Progressing, "StaleStatus");
    check("apps/v1 Deployment", "spec: {paused: true}", Suspended, "Suspended");
}

#[test]
fn zero_pods_are_enough_only_once_a_controller_says_so() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"] {
        let kind = format!("apps/v1 {kind}");
        check(&kind, "spec: {replicas: 0}, status: {replicas: 0}", Progressing, "NoStatus");
        check(&kind, "spec: {replicas: 0}, status: {observedGeneration: 5}", Ready, "Available");
    }
}

#[test]
fn sets_wait_for_the_pods_that_their_strategy_updates() {
    let half_updated = "replicas: 2, readyReplicas: 2, updatedReplicas: 1, updateRevision: b";
    for (spec, verdict, reason) in [
        ("", Progressing, "RollingOut"),
        ("updateStrategy: {type: OnDelete}", Ready, "Available"),
        ("updateStrategy: {rollingUpdate: {partition: 1}}", Ready, "Available"),
        ("updateStrategy: {type: OnDelete}, minReadySeconds: 9", Progressing, "RollingOut"),
    ] {
        let fields = format!("spec: {{replicas: 2, {spec}}}, status: {{{half_updated}}}");
        check("apps/v1 StatefulSet", &fields, verdict, reason);
    }
    check("apps/v1 StatefulSet", "status: {replicas: 1}", Progressing, "RollingOut");

    let old = "status: {desiredNumberScheduled: 2, numberAvailable: 2}";
    check("apps/v1 DaemonSet", old, Progressing, "RollingOut");
    let on_delete = format!("spec: {{updateStrategy: {{type: OnDelete}}}}, {old}");
    check("apps/v1 DaemonSet", &on_delete, Ready, "Available");

    check("apps/v1 ReplicaSet", "status: {replicas: 1}", Progressing, "RollingOut");
    check("apps/v1 ReplicaSet", "status: {availableReplicas: 1}", Ready, "Available");
    check("apps/v1 ReplicaSet", &reporting("ReplicaFailure=True"), Degraded, "ReplicaFailure");
}

#[test]
fn a_job_is_ready_only_when_complete() {
    let job = "batch/v1 Job";
    check(job, "status: {active: 1}", Progressing, "Incomplete");
    check(job, "status: {active: 1, failed: 1}", Degraded, "Retrying");
    check(job, &reporting("Complete=True"), Ready, "Complete");
    check(job, &reporting("Failed=True/DeadlineExceeded"), Failed, "DeadlineExceeded");
    check(job, "spec: {suspend: true}", Suspended, "Suspended");
    check(job, &reporting("Suspended=True"), Progressing, "Incomplete");
}

#[test]
fn a_pod_gives_its_containers_trouble() {
    let pod = |phase: &str, status: &str, verdict, reason| {
        check("v1 Pod", &format!("status: {{phase: {phase}, {status}}}"), verdict, reason);
    };
    let waiting =
        |why| format!("initContainerStatuses: [{{state: {{waiting: {{reason: {why}}}}}}}]");
    let killed = "containerStatuses: [{state: {terminated: {exitCode: 137, reason: OOMKilled}}}]";
    pod("Pending", &waiting("ContainerCreating"), Progressing, "NotReady");
    pod("Pending", &waiting("ErrImagePull"), Degraded, "ErrImagePull");
    pod("Pending", &waiting("InvalidImageName"), Failed, "InvalidImageName");
    pod("Pending", &conditions("PodScheduled=False/Unschedulable"), Degraded, "Unschedulable");
    pod("Running", &waiting("CrashLoopBackOff"), Degraded, "CrashLoopBackOff");
    pod("Running", killed, Degraded, "OOMKilled");
    pod("Running", &conditions("Ready=False"), Progressing, "NotReady");
    pod("Running", &conditions("Ready=True"), Ready, "Ready");
    pod("Succeeded", "", Ready, "Succeeded");
    pod("Failed", killed, Failed, "OOMKilled");
    pod("Failed", "reason: Evicted", Failed, "Evicted");

    let running = format!("status: {{phase: Running, {}}}", conditions("Ready=True"));
    check("v1 Pod", &format!("spec: {{restartPolicy: Never}}, {running}"), Progressing, "Running");
}

#[test]
fn load_balancers_need_an_address() {
    let assigned = "status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}";
    let balanced = "spec: {type: LoadBalancer}";
    check("v1 Service", "", Ready, "Exists");
    check("v1 Service", balanced, Progressing, "NoAddress");
    check("v1 Service", &format!("{balanced}, {assigned}"), Ready, "AddressAssigned");
    check("networking.k8s.io/v1 Ingress", "", Progressing, "NoAddress");
    check("networking.k8s.io/v1 Ingress", assigned, Ready, "AddressAssigned");
}

#[test]
fn storage_follows_its_phase() {
    let claim = "v1 PersistentVolumeClaim";
    check(claim, "status: {phase: Pending}", Progressing, "Pending");
    check(claim, "status: {phase: Bound}", Ready, "Bound");
    check(claim, "status: {phase: Lost}", Failed, "Lost");
    let resizing = format!("status: {{phase: Bound, {}}}", conditions("Resizing=True"));
    check(claim, &resizing, Progressing, "Resizing");
    check("v1 PersistentVolume", "status: {phase: Available}", Ready, "Available");
    check("v1 PersistentVolume", "status: {phase: Failed}", Failed, "ReclaimFailed");
    check("storage.k8s.io/v1 VolumeAttachment", "", Progressing, "Attaching");
    check("storage.k8s.io/v1 VolumeAttachment", "status: {attached: true}", Ready, "Attached");
}

#[test]
fn the_clusters_own_parts() {
    let definition = "apiextensions.k8s.io/v1 CustomResourceDefinition";
    check(definition, "", Progressing, "NoStatus");
    check(definition, &reporting("Established=True"), Ready, "Established");
    check(definition, &reporting("NamesAccepted=False/KindConflict"), Failed, "KindConflict");
    let api = "apiregistration.k8s.io/v1 APIService";
    check(api, &reporting("Available=False/MissingEndpoints"), Degraded, "MissingEndpoints");
    check("v1 Node", &reporting("Ready=True/KubeletReady"), Ready, "KubeletReady");
    check("v1 Node", &reporting("Ready=Unknown"), Degraded, "NotReady");
    check("v1 Namespace", "status: {phase: Active}", Ready, "Active");
    check("batch/v1 CronJob", "", Ready, "Scheduled");
    check("batch/v1 CronJob", "spec: {suspend: true}", Suspended, "Suspended");

    let autoscaler = "autoscaling/v2 HorizontalPodAutoscaler";
    check(autoscaler, &reporting("ScalingActive=True"), Ready, "ScalingActive");
    check(autoscaler, &reporting("ScalingActive=False/NoMetrics"), Degraded, "NoMetrics");
    let budget = "status: {observedGeneration: 5, currentHealthy: 1, desiredHealthy: 2}";
    check("policy/v1 PodDisruptionBudget", budget, Progressing, "InsufficientPods");
    let request = "certificates.k8s.io/v1 CertificateSigningRequest";
    check(request, &reporting("Approved=True"), Progressing, "Pending");
    check(request, &reporting("Denied=True"), Failed, "Denied");
}

#[test]
fn rules_go_by_group_as_well_as_kind() {
    check("v1 ConfigMap", "", Ready, "Exists");
    check("rbac.authorization.k8s.io/v1 Role", "", Ready, "Exists");
    check("serving.knative.dev/v1 Service", "", Progressing, "NoStatus");
    check("gateway.networking.k8s.io/v1 Gateway", "", Progressing, "NoStatus");
}
