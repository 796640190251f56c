//! `charmline assess`, which needs no server.

use std::process::{Output, Stdio};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::{assert_mentions, charmline, in_time};

const STALLED: &str = r#"
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: shop, namespace: apps}
status:
  conditions:
    - {type: Stalled, status: "True", reason: RetriesExceeded, message: "gave up\nafter 3"}
"#;

async fn assess(arguments: &[&str], input: &str) -> Output {
    let mut command = charmline();
    command.arg("assess").args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
    in_time("the verdict", child.wait_with_output()).await.unwrap()
}

#[tokio::test]
async fn any_verdict_on_a_file_is_a_success() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, STALLED).unwrap();
    let output = assess(&[file.path().to_str().unwrap(), "-o", "json"], "").await;
    assert!(output.status.success(), "{output:?}");
    let expected = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "namespace": "apps",
        "name": "shop",
        "verdict": "VERDICT_FAILED",
        "reason": "RetriesExceeded",
        "message": "gave up\nafter 3",
    });
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), expected);
}

#[tokio::test]
async fn documents_and_lists_get_a_line_for_each_object() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}});
    let from_kubectl = json!({"apiVersion": "v1", "kind": "List", "items": [secret]});
    let from_server =
        json!({"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "web"}}]});
    let output = assess(&["-"], &format!("{STALLED}---\n{from_kubectl}\n---\n{from_server}")).await;
    assert_eq!(
        String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>(),
        [
            "HelmRelease apps/shop: failed (RetriesExceeded): gave up after 3",
            "Secret key: ready (Exists): this kind has no status to wait for",
            "Pod web: progressing (NoStatus): its controller has not reported on it yet",
        ]
    );
}

#[tokio::test]
async fn what_is_no_kubernetes_object_gets_no_verdict() {
    for (file, input, complaint) in [
        ("-", "", "holds no Kubernetes object"),
        ("-", "{apiVersion: v1, kind: List, items: []}", "holds no Kubernetes object"),
        ("-", "just words", "it is not a Kubernetes object, as it has no apiVersion"),
        ("-", &format!("{STALLED}---\napiVersion: v1"), "item 2 is not a Kubernetes object"),
        ("-", "kind: [", "line 1"),
        ("absent.yaml", "", "cannot assess absent.yaml"),
    ] {
        let output = assess(&[file], input).await;
        assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &[complaint]);
    }
}

#[tokio::test]
async fn json_may_be_a_stream_an_array_or_the_events_of_a_watch() {
    let [one, two] = ["one", "two"]
        .map(|name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    let event = |object| json!({"type": "ADDED", "object": object});
    for text in [
        format!("{one}\n{two}\n"),
        format!("\u{feff}{one:#}{two:#}"),
        json!([one, two]).to_string(),
        format!("{}\n{}", event(&one), event(&two)),
        format!("{one}\n---\n{two}"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &text).unwrap();
        for output in
            [assess(&["-"], &text).await, assess(&[file.path().to_str().unwrap()], "").await]
        {
            let said = String::from_utf8_lossy(&output.stdout);
            let verdicts: Vec<_> =
                said.lines().map(|line| line.split(" (").next().unwrap()).collect();
            assert_eq!(
                verdicts,
                ["ConfigMap one: ready", "ConfigMap two: ready"],
                "{text}: {output:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_watch_gets_each_verdict_before_it_ends() {
    let mut command = charmline();
    command.args(["assess", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "one"}});
    child.stdin.as_mut().unwrap().write_all(format!("{object:#}\n").as_bytes()).await.unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let line = in_time("the verdict", lines.next_line()).await.unwrap().unwrap();
    assert_mentions(&line, &["ConfigMap one: ready"]);
}
