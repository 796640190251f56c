//! `charmline assess`, which needs no server.

use std::process::{Output, Stdio};

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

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
