//! Reading templates, as `charmline topology translate` does it.

use std::fs;

use crate::support::{assert_mentions, charmline, in_time};

const EXAMPLE: &str = include_str!("../../../examples/topology/adt.yaml");
const TYPES: &str = include_str!("../../../examples/topology/types.yaml");

/// The manifests, or what the command complains of.
async fn translate(template: &str, save: fn(&str) -> Vec<u8>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("adt.yaml"), save(template)).unwrap();
    fs::write(folder.path().join("types.yaml"), save(TYPES)).unwrap();
    let mut command = charmline();
    command.current_dir(&folder).args(["topology", "translate", "adt.yaml", "--out", "out"]);
    command.args(["--app-id", "app", "--input", "tag=1.30"]);
    let output = in_time("the translation", command.output()).await.unwrap();
    if !output.status.success() {
        return Err(String::from_utf8([output.stdout, output.stderr].concat()).unwrap());
    }
    Ok(fs::read_to_string(folder.path().join("out/kubernetes.yaml")).unwrap())
}

fn as_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[tokio::test]
async fn the_example_reads_the_same_with_a_bom_crlf_or_utf16() {
    let plain = translate(EXAMPLE, |text| text.into()).await.unwrap();
    assert_mentions(&plain, &["nginx:1.30", "Deployment", "Service", "ConfigMap"]);
    assert_eq!(translate(EXAMPLE, |text| as_on_windows(text).into()).await.unwrap(), plain);
    let utf16 =
        |text: &str| as_on_windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(translate(EXAMPLE, utf16).await.unwrap(), plain);
}

#[tokio::test]
async fn every_mistake_is_shown_with_its_place() {
    let template =
        EXAMPLE.replace("port: 80", "port: web").replace("volume: page", "volume: pages");
    let complaint = translate(&template, |text| text.into()).await.unwrap_err();
    let causes = ["adt.yaml", "line 20", "must be of type integer", "line 22", "no node `pages`"];
    assert_mentions(&complaint, &causes);
}
