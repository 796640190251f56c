//! `kill -9` of the server, or of Helm, in each phase of each change.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tonic::Code;

use super::*;
use crate::support::in_time;

#[derive(Clone, Copy, PartialEq)]
enum Victim {
    Server,
    Helm,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Rendering,
    StoringTheRecord,
    FirstHook,
    Applying,
    MarkingDeployed,
    Waiting,
    LastHook,
}

/// An admission webhook that never answers, so that one write is held within the API server.
struct Stall {
    listener: TcpListener,
    path: String,
}

impl Stall {
    async fn on(yard: &Yard, verb: &str, plural: &str, (key, text): (&str, &str)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let rule = |verb, plural| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [verb], "resources": [plural]});
        let webhook = json!({
            "name": "stall.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore", "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{}", listener.local_addr().unwrap())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": yard.namespace}},
            "objectSelector": {"matchLabels": {key: text}},
            "rules": [rule(verb, plural), rule("CREATE", "limitranges")],
        });
        let all = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
        let name = format!("stall-{}", uuid::Uuid::new_v4());
        let path = yard.kube.create(all, &name, json!({"webhooks": [webhook]})).await;

        // The API server takes a moment to learn of it.
        let (probes, probe) = (
            yard.path("limitranges?dryRun=All"),
            json!({"metadata": {"name": "a", "labels": {key: text}}}),
        );
        let mut is_in_force = false;
        while !is_in_force {
            let hang_up = async {
                loop {
                    drop(listener.accept().await);
                    is_in_force = true;
                }
            };
            tokio::select! { _ = yard.kube.request("POST", &probes, &probe) => {}, () = hang_up => {} }
        }
        Self { listener, path }
    }

    /// Completes once a write is held. Dropping the stream lets it go on.
    async fn catch(self, yard: &Yard) -> TcpStream {
        let (held, _) = in_time("the write", self.listener.accept()).await.unwrap();
        yard.kube.delete(&self.path).await;
        held
    }
}

/// The server's Helm, unless it has ended.
pub fn helm_of(yard: &Yard) -> Option<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", yard.pid())).unwrap().flatten();
    let children = String::from_iter(
        threads.flat_map(|it| std::fs::read_to_string(it.path().join("children"))),
    );
    children
        .split_whitespace()
        .filter_map(|id| Pid::from_raw(id.parse().ok()?))
        .find(|pid| is_helm(*pid))
}

fn is_helm(pid: Pid) -> bool {
    let command = std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    command.starts_with("helm\0") && command.contains("--no-hooks")
}

async fn kill(yard: &mut Yard, victim: Victim, events: &mut Events) {
    let helm = helm_of(yard);
    match victim {
        Victim::Helm => kill_process(helm.unwrap(), Signal::KILL).unwrap(),
        Victim::Server => {
            yard.server.stop(Signal::KILL).await;
            eventually("the dead server's Helm to go", async || !helm.is_some_and(is_helm)).await;
            yard.server.restart().await;
            *events = yard.watch(&events.id, events.sequence).await;
        }
    }
}

fn edition(number: u32, event: &str) -> Vec<Value> {
    let stalling = json!({"metadata": {"labels": {"stall": "here"}}});
    let drawn = "{{ $word := randAlphaNum 20 }}apiVersion: v1\nkind: ConfigMap\nmetadata: {name: drawn}\ndata:\n  text: a{{ $word }}\n---\n\
        apiVersion: v1\nkind: ConfigMap\nmetadata: {name: drawn-hook, annotations: {helm.sh/hook: pre-EVENT}}\ndata:\n  text: a{{ $word }}\n";
    vec![
        json!(drawn.replace("EVENT", event)),
        merged(config_map(&format!("own-{number}"), ""), stalling),
        deployment(&format!("web-{number}")),
        hook("first", &format!("pre-{event}")),
        hook("last", &format!("post-{event}")),
    ]
}

/// Kills the victim in one phase of a change, which must then finish as if nothing had happened.
async fn survives(rpc: &str, victim: Victim, phase: Phase) {
    let Some(mut yard) = Yard::new().await else { return };
    let (event, skip) = (rpc.to_lowercase(), json!({"wait": {"skip": true}}));
    let (wanted, other) = (edition(2, &event), edition(1, "test"));
    let other = [other[1].clone(), other[2].clone()];
    match rpc {
        "Upgrade" => drop(yard.install(&other, skip).await.end().await.success()),
        "Rollback" => {
            yard.install(&wanted, skip.clone()).await.end().await.success();
            yard.upgrade(&other, skip).await.end().await.success();
        }
        _ => {}
    }
    let mut stall = match phase {
        Phase::StoringTheRecord => {
            Some(Stall::on(&yard, "CREATE", "secrets", ("owner", "helm")).await)
        }
        Phase::Applying => Some(Stall::on(&yard, "CREATE", "configmaps", ("stall", "here")).await),
        Phase::MarkingDeployed => {
            Some(Stall::on(&yard, "UPDATE", "secrets", ("status", "deployed")).await)
        }
        _ => None,
    };
    let mut events = match rpc {
        "Install" => yard.install(&wanted, json!({})).await,
        "Upgrade" => yard.upgrade(&wanted, json!({})).await,
        _ => yard.start(rpc, json!({"name": "web"})).await,
    };
    let mut pass = async |yard: &mut Yard, now: &[Phase], awaited: &str| {
        if now.contains(&phase) {
            let held =
                if let Some(stall) = stall.take() { Some(stall.catch(yard).await) } else { None };
            if !awaited.is_empty() {
                events.until(awaited).await;
            }
            if phase == Phase::Rendering {
                eventually("Helm to start", async || helm_of(yard).is_some()).await;
            }
            kill(yard, victim, &mut events).await;
            drop(held);
        }
    };

    pass(&mut yard, &[Phase::Rendering, Phase::StoringTheRecord], "").await;
    let first = yard.awaited("jobs/first").await["metadata"]["uid"].take();
    pass(&mut yard, &[Phase::FirstHook], "waiting for jobs.batch/first").await;
    yard.end_job("first", true).await;
    pass(&mut yard, &[Phase::Applying, Phase::MarkingDeployed], "").await;
    pass(&mut yard, &[Phase::Waiting], "waiting for deployments.apps/web-2").await;
    yard.roll_out("web-2").await;
    let last = yard.awaited("jobs/last").await["metadata"]["uid"].take();
    pass(&mut yard, &[Phase::LastHook], "waiting for jobs.batch/last").await;
    yard.end_job("last", true).await;
    events.end().await.success();

    for (job, uid) in [("jobs/first", first), ("jobs/last", last)] {
        assert_eq!(yard.awaited(job).await["metadata"]["uid"], uid, "{job} was run again");
    }
    assert_eq!(yard.names("configmaps").await, ["drawn", "drawn-hook", "own-2"]);
    assert_eq!(yard.names("deployments").await, ["web-2"]);
    assert_eq!(
        yard.awaited("configmaps/drawn").await["data"],
        yard.awaited("configmaps/drawn-hook").await["data"]
    );
    let history = yard.helm_history().await;
    assert!(history.iter().all(|status| !status.starts_with("pending")), "{history:?}");
    assert_eq!(history.iter().position(|status| status == "deployed"), Some(history.len() - 1));
    let status = yard.status().await;
    assert_eq!((&status["ready"], &status["drift"]), (&json!(true), &json!([])));
}

/// Helm has ended by the time of the wait, so from then on only the server can be killed.
macro_rules! in_each_phase {
    ($($module:ident: $rpc:literal),+) => {$(
        mod $module {
            use super::Phase::*;
            use super::Victim::*;

            in_each_phase!(@ $rpc,
                server_while_rendering Server Rendering,
                server_while_storing_the_record Server StoringTheRecord,
                server_in_the_first_hook Server FirstHook,
                server_while_applying Server Applying,
                server_while_marking_deployed Server MarkingDeployed,
                server_while_waiting Server Waiting,
                server_in_the_last_hook Server LastHook,
                helm_while_rendering Helm Rendering,
                helm_while_storing_the_record Helm StoringTheRecord,
                helm_in_the_first_hook Helm FirstHook,
                helm_while_applying Helm Applying,
                helm_while_marking_deployed Helm MarkingDeployed
            );
        }
    )+};
    (@ $rpc:literal, $($test:ident $victim:ident $phase:ident),+) => {$(
        #[tokio::test]
        async fn $test() {
            super::survives($rpc, $victim, $phase).await;
        }
    )+};
}

in_each_phase!(install: "Install", upgrade: "Upgrade", rollback: "Rollback");

#[tokio::test]
async fn an_uninstall_finishes_and_runs_each_hook_once() {
    for victim in [Victim::Server, Victim::Helm] {
        let Some(mut yard) = Yard::new().await else { return };
        yard.install(&edition(1, "delete"), json!({"wait": {"skip": true}}))
            .await
            .end()
            .await
            .success();
        let stall = Stall::on(&yard, "DELETE", "configmaps", ("stall", "here")).await;
        let mut events = yard.start("Uninstall", json!({"name": "web"})).await;
        events.until("waiting for jobs.batch/first").await;
        let first = yard.awaited("jobs/first").await["metadata"]["uid"].take();
        kill(&mut yard, Victim::Server, &mut events).await;
        yard.end_job("first", true).await;
        let held = stall.catch(&yard).await;
        kill(&mut yard, victim, &mut events).await;
        drop(held);
        events.until("waiting for jobs.batch/last").await;
        kill(&mut yard, Victim::Server, &mut events).await;
        assert_eq!(yard.awaited("jobs/first").await["metadata"]["uid"], first);
        yard.end_job("last", true).await;
        events.end().await.success();
        for plural in ["configmaps", "deployments", "jobs", "secrets"] {
            assert_eq!(yard.names(plural).await, [""; 0]);
        }
    }
}

#[tokio::test]
async fn an_undo_finishes() {
    for victim in [Victim::Server, Victim::Helm] {
        let Some(mut yard) = Yard::new().await else { return };
        yard.install(&edition(1, "test")[1..2], json!({})).await.end().await.success();
        let stall = Stall::on(&yard, "CREATE", "configmaps", ("stall", "here")).await;
        let mut events = yard.upgrade(&[job("work")], json!({"atomic": true})).await;
        yard.end_job("work", false).await;
        let held = stall.catch(&yard).await;
        kill(&mut yard, victim, &mut events).await;
        drop(held);
        events
            .end()
            .await
            .failure(Code::FailedPrecondition, "OBJECT_FAILED")
            .mentions(&["undone, and is ready"]);
        assert_eq!(
            (yard.names("configmaps").await, yard.names("jobs").await),
            (vec!["own-1".into()], vec![])
        );
        let history = yard.helm_history().await;
        assert!(
            history.iter().all(|it| !it.starts_with("pending"))
                && history.last().unwrap() == "deployed"
        );
    }
}

#[tokio::test]
async fn a_cancel_in_a_hook_ends_helm_and_leaves_nothing_pending() {
    let Some(yard) = Yard::new().await else { return };
    let mut install = yard.install(&edition(1, "install"), json!({})).await;
    install.until("waiting for jobs.batch/first").await;
    let helm = helm_of(&yard).unwrap();
    yard.call("CancelOperation", json!({"id": install.id})).await;
    install.end().await.failure(Code::Cancelled, "CANCELLED");
    eventually("Helm to go", async || !is_helm(helm)).await;
    assert_eq!(yard.helm_history().await, ["failed"]);
    yard.succeed("Uninstall", json!({"name": "web"})).await;
    assert_eq!([yard.names("jobs").await, yard.names("configmaps").await].concat(), [""; 0]);
}
