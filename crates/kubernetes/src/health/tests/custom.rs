use super::*;

const KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/v1 Kustomization";
const CLUSTER: &str = "eks.aws.m.upbound.io/v9 Cluster";
const WIDGET: &str = "example.com/v1 Widget";

#[test]
fn an_old_generation_is_not_ready_and_both_numbers_are_given() {
    let on_status = format!("status: {{observedGeneration: 4, {}}}", conditions("Ready=True@5"));
    for kind in [KUSTOMIZATION, WIDGET] {
        for stale in [&reporting("Ready=True@4"), &on_status] {
            let health = assess(&object(kind, stale));
            assert_eq!(health.verdict, Progressing);
            assert!(health.message.ends_with("generation 4, but the object is at 5"), "{health:?}");
        }
        check(kind, &reporting("Ready=True"), Ready, "Ready");
    }
}

#[test]
fn a_generation_in_another_form_does_not_hide_staleness() {
    let mut widget = object(WIDGET, &reporting("Ready=True@4"));
    for (generation, verdict) in
        [(json!(4.0), Ready), (json!(5.0), Progressing), (json!("n/a"), Progressing)]
    {
        widget["metadata"]["generation"] = generation;
        assert_eq!(assess(&widget).verdict, verdict, "{widget}");
    }
}

#[test]
fn flux_fails_only_when_stalled_on_this_generation() {
    let flux =
        |entries, verdict, reason| check(KUSTOMIZATION, &reporting(entries), verdict, reason);
    flux("", Progressing, "NoStatus");
    flux("Ready=Unknown Reconciling=True/Progressing", Progressing, "Progressing");
    flux("Ready=True Reconciling=True/Progressing", Progressing, "Progressing");
    flux("Ready=False/BuildFailed Reconciling=True", Degraded, "BuildFailed");
    flux("Ready=False@5 Stalled=True/AccessDenied@5", Failed, "AccessDenied");
    flux("Ready=False@4 Stalled=True/AccessDenied@4", Progressing, "StaleStatus");
    flux("Stalled=True@4", Progressing, "StaleStatus");
}

#[test]
fn a_retried_failure_shows_though_the_status_lags() {
    let failure = conditions("Ready=False/BuildFailed@5");
    let fields = format!("status: {{observedGeneration: -1, {failure}}}");
    check(KUSTOMIZATION, &fields, Degraded, "BuildFailed");
}

#[test]
fn suspension_overrides_leftover_conditions() {
    let ready = reporting("Ready=True Synced=True");
    for (kind, setting) in [
        (KUSTOMIZATION, "spec: {suspend: true}"),
        (CLUSTER, "metadata: {annotations: {crossplane.io/paused: 'true'}}"),
        (CLUSTER, "spec: {managementPolicies: []}"),
        (WIDGET, "spec: {paused: true}"),
    ] {
        check(kind, &format!("{setting}, {ready}"), Suspended, "Suspended");
    }
    check(CLUSTER, &reporting("Synced=False/ReconcilePaused"), Progressing, "ReconcilePaused");
}

#[test]
fn kinds_that_never_get_a_status_are_ready() {
    let repository = "source.toolkit.fluxcd.io/v1 HelmRepository";
    check(repository, "spec: {type: oci}, status: {observedGeneration: -1}", Ready, "Exists");
    check(repository, "", Progressing, "NoStatus");
    check("notification.toolkit.fluxcd.io/v1beta3 Alert", "", Ready, "Exists");
    check("notification.toolkit.fluxcd.io/v1beta2 Alert", "", Progressing, "NoStatus");
    check("aws.upbound.io/v1beta1 ProviderConfig", "", Ready, "Exists");
    check("apiextensions.crossplane.io/v1 Composition", "", Ready, "Exists");
    check("monitoring.coreos.com/v1 ServiceMonitor", "", Ready, "Exists");
}

#[test]
fn a_crossplane_resource_must_be_both_synced_and_ready() {
    let cluster = |entries, verdict, reason| check(CLUSTER, &reporting(entries), verdict, reason);
    cluster("Synced=True@5 Ready=True/Available", Ready, "Available");
    cluster("Synced=True@4 Ready=True", Progressing, "StaleStatus");
    cluster("Ready=True", Progressing, "NoStatus");
    cluster("Synced=True", Progressing, "NoStatus");
    cluster("Synced=True Ready=False/Unavailable", Progressing, "Unavailable");
    cluster("Synced=False/ReconcileError Ready=True", Degraded, "ReconcileError");
    cluster("Synced=True Ready=True LastAsyncOperation=False/Refused", Degraded, "Refused");
    cluster("Synced=True Ready=True AsyncOperation=False/Ongoing", Progressing, "Ongoing");

    let unknown = reporting("Synced=False/ReconcileError")
        .replace("about Synced", "cannot determine creation result - remove the annotation");
    check(CLUSTER, &unknown, Failed, "ReconcileError");

    let composite = format!("spec: {{crossplane: {{}}}}, {}", reporting("Ready=True"));
    check(WIDGET, &composite, Progressing, "NoStatus");
}

#[test]
fn a_crossplane_package_must_be_installed_and_healthy() {
    let provider = "pkg.crossplane.io/v1 Provider";
    check(provider, &reporting("Installed=True Healthy=True"), Ready, "Healthy");
    check(provider, &reporting("Installed=False/Unpacking"), Progressing, "Unpacking");
    check(provider, &reporting("Installed=True Healthy=False"), Degraded, "NotHealthy");
    let revision = "pkg.crossplane.io/v1 ProviderRevision";
    check(revision, &reporting("Healthy=True"), Ready, "Healthy");
    check(revision, &reporting("RevisionHealthy=True"), Progressing, "NoStatus");
    let definition = "apiextensions.crossplane.io/v2 CompositeResourceDefinition";
    check(definition, &reporting("Established=True"), Ready, "Established");
}

#[test]
fn an_unknown_kind_is_ready_only_when_it_says_so() {
    let widget = |entries, verdict, reason| check(WIDGET, &reporting(entries), verdict, reason);
    widget("Ready=False/Issuing", Progressing, "Issuing");
    widget("Ready=False/IssueFailed", Degraded, "IssueFailed");
    widget("Ready=False/not-a-word", Progressing, "NotReady");
    widget("Available=True", Ready, "Available");
    widget("Available=True Healthy=False", Progressing, "NotHealthy");
    widget("Available=True Degraded=True", Degraded, "Degraded");
    widget("Failed=True", Failed, "Failed");
    widget("Accepted=True", Progressing, "NoReadyCondition");
    check(WIDGET, "status: {}", Progressing, "NoStatus");
    check(WIDGET, "status: {ready: true}", Ready, "Ready");
    check(WIDGET, "status: {phase: Healthy}", Ready, "Ready");
    check(WIDGET, "status: {phase: Healthy, observedGeneration: '4'}", Progressing, "StaleStatus");
    check(WIDGET, "status: {state: error}", Degraded, "Failing");
    check(WIDGET, "status: {conditions: [{type: Ready, status: True}]}", Ready, "Ready");
}
