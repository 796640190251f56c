//! Bundles as Juju's command line reads them, and other people's real ones.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use tokio::process::Command;
use tonic::Code;

use crate::support::{
    Rig, assert_mentions, charm_folder, charmline, in_time, probe_bundle, python_has,
    reference_data, zip_of, zip_of_folder,
};

async fn try_inspect(arguments: &[&str]) -> Result<Value, String> {
    let output =
        charmline().args(["inspect", "-o", "json"]).args(arguments).output().await.unwrap();
    serde_json::from_slice(&output.stdout)
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

/// A bundle's path, and then `--overlay` and the path of each other file.
fn stack(folder: &Path, files: &[&str]) -> Vec<String> {
    let words = files
        .iter()
        .flat_map(|file| ["--overlay".to_owned(), folder.join(file).display().to_string()]);
    words.skip(1).collect()
}

async fn inspect_stack(folder: &Path, files: &[&str]) -> Value {
    try_inspect(&Vec::from_iter(stack(folder, files).iter().map(String::as_str))).await.unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn units_by_name(inspected: &Value) -> Value {
    list(&inspected["applications"])
        .iter()
        .map(|it| (it["name"].as_str().unwrap(), it["units"].clone()))
        .collect()
}

#[tokio::test]
async fn every_real_file_and_overlay_stack_reads_as_expected() {
    let Some(folder) = reference_data().map(|data| data.join("bundles")) else { return };
    let expected: Value =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let alone = expected["files"].as_object().unwrap().iter().map(|(name, it)| (vec![&**name], it));
    let stacked = list(&expected["merged"])
        .iter()
        .map(|it| (list(&it["files"]).iter().map(|file| file.as_str().unwrap()).collect(), it));
    for (files, expected) in alone.chain(stacked) {
        let read = inspect_stack(&folder, &files).await;
        let relations = expected.get("distinct_relations").unwrap_or(&expected["relations"]);
        assert_eq!(
            json!([
                units_by_name(&read),
                list(&read["relations"]).len(),
                list(&read["machines"]).len()
            ]),
            json!([expected["applications"], relations, expected["machines"]]),
            "{files:?}"
        );
        if let Some(removes) = expected.get("removes") {
            assert_eq!(&read["removes"], removes, "{files:?}");
        }
    }
}

/// Installs each stack, has python-libjuju look at it, and plans it again.
async fn install_real(stacks: &[&[&str]]) {
    let Some(folder) = reference_data().map(|data| data.join("bundles")) else { return };
    let rig = Rig::new("3.6").await;
    rig.install(
        "offering",
        "applications: {mysql: {charm: mysql, num_units: 1, offers: {mysql: {endpoints: [db]}}}}",
        json!({"model": "test-cmr-1"}),
    )
    .await
    .end()
    .await
    .success();
    for (number, files) in stacks.iter().enumerate() {
        let (name, source) = (format!("real-{number}"), stack(&folder, files));
        let with = |words: &[&'static str]| {
            let source = source.iter().map(String::as_str);
            words[..1]
                .iter()
                .copied()
                .chain([&*name])
                .chain(source)
                .chain(words[1..].iter().copied())
                .collect::<Vec<_>>()
        };
        rig.cli_ok(&with(&["install", "--trust", "--settle", "0s"])).await;
        assert_mentions(
            &rig.cli_ok(&with(&["upgrade", "--dry-run", "--prune"])).await,
            &["No changes."],
        );
        assert_eq!(rig.status(&name).await["drift"], json!([]), "{files:?}");
        if !python_has("juju") {
            continue;
        }

        let mut driver = Command::new("python3");
        driver.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/libjuju_driver.py"), &name]);
        let output = driver.env("JUJU_DATA", rig.sandbox.juju_data()).kill_on_drop(true).output();
        let output = in_time("python-libjuju", output).await.unwrap();
        assert!(output.status.success(), "{files:?}: {}", String::from_utf8_lossy(&output.stderr));
        let seen = serde_json::from_slice::<Value>(&output.stdout).unwrap()["seen"].take();
        let read = inspect_stack(&folder, files).await;
        let applications = seen["applications"].as_object().unwrap().iter();
        let units: Value =
            applications.map(|(name, it)| (name, it["units"].as_object().unwrap().len())).collect();
        assert_eq!(units, units_by_name(&read), "{files:?}");
        assert_eq!(list(&seen["relations"]).len(), list(&read["relations"]).len(), "{files:?}");
        for wanted in list(&read["relations"]) {
            let fits = |end: &Value, seen: &Value| {
                format!("{}:", seen.as_str().unwrap())
                    .starts_with(&format!("{}:", end.as_str().unwrap()))
            };
            let is_it = |ends: &Value| {
                list(&wanted["endpoints"])
                    .iter()
                    .all(|end| list(ends).iter().any(|it| fits(end, it)))
            };
            assert!(list(&seen["relations"]).iter().any(is_it), "{files:?} lacks {wanted}");
        }
    }
}

#[tokio::test]
async fn real_kubernetes_bundles_install_and_then_plan_nothing() {
    install_real(&[
        &["kubeflow-1.10.yaml"],
        &["cos-lite-2021.yaml"],
        &["cos-lite-2021.yaml", "cos-lite-offers.overlay.yaml"],
        &["osm-oai.yaml"],
    ])
    .await;
}

#[tokio::test]
async fn real_openstack_bundles_install_and_then_plan_nothing() {
    install_real(&[
        &["openstack-base.yaml"],
        &["openstack-base.yaml", "openstack-base-virt.overlay.yaml"],
    ])
    .await;
}

#[tokio::test]
async fn other_real_bundles_install_and_then_plan_nothing() {
    let [base, canal, aws] = [
        "charmed-kubernetes-1.35.yaml",
        "charmed-kubernetes-canal.overlay.yaml",
        "charmed-kubernetes-aws.overlay.yaml",
    ];
    install_real(&[
        &[base],
        &[base, canal],
        &[base, canal, aws],
        &["charmed-kubernetes-1.14.yaml"],
        &["saas-consumer.yaml"],
        &["two-documents.yaml"],
        &["storage-directive.yaml"],
    ])
    .await;
}

type Save<'a> = &'a dyn Fn(&str) -> Vec<u8>;

const TWO_DOCUMENTS: &str = "\
variables: {count: &count 2}
applications:
  web: {charm: web, num_units: *count}
  cache: {charm: cache, num_units: 1}
relations: [[web, cache]]
---
applications:
  cache:
  web:
    options: {port: 81}
";

#[tokio::test]
async fn documents_overlays_and_parameters_apply_in_order() {
    let rig = Rig::new("4.0").await;
    let overlay = |text| json!({"yaml": format!("applications: {{web: {{options: {text}}}}}")});
    let more = json!({
        "source": {"overlays": [overlay("{a: 1, b: 1, c: 1}"), overlay("{b: 2, c: 2}")]},
        "parameters": {"web": {"config": {"c": 3}}},
    });
    rig.install("shop", TWO_DOCUMENTS, more).await.end().await.success();
    let model = rig.status("shop").await["model"].take();
    let counts = [&model["applications"], &model["applications"][0]["units"], &model["relations"]];
    assert_eq!(counts.map(|it| list(it).len()), [1, 2, 0]);
    let config =
        rig.call("GetApplicationConfig", json!({"model": "shop", "application": "web"})).await;
    assert_eq!(config["config"], json!({"port": 81.0, "a": 1.0, "b": 2.0, "c": 3.0}));

    let stray = json!({"name": "other", "source": probe_bundle(TWO_DOCUMENTS), "parameters": {"cache": {"scale": 1}}});
    rig.refusal("Install", stray)
        .await
        .is(Code::InvalidArgument, "INVALID_SOURCE")
        .mentions(&["cache"]);
}

#[tokio::test]
async fn files_as_people_save_them_read_the_same_or_name_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let [bundle, overlay] = ["bundle.yaml", "overlay.yaml"].map(|name| folder.path().join(name));
    let read = async |save: Save<'_>| {
        fs::write(&bundle, save(TWO_DOCUMENTS)).unwrap();
        fs::write(&overlay, save("applications:\n  web:\n    options: {motto: café}\n")).unwrap();
        try_inspect(&[bundle.to_str().unwrap(), "--overlay", overlay.to_str().unwrap()]).await
    };
    let clean = read(&|text| text.into()).await.unwrap();
    assert_eq!(clean["applications"][0]["options"], json!({"port": 81.0, "motto": "café"}));
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let saves: [Save; 5] = [
        &|text| windows(text).into(),
        &|text| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        &|text| windows(text).encode_utf16().flat_map(u16::to_be_bytes).collect(),
        &|text| format!("# mine\n---\n{}", text.replace('\n', "\t# note\n")).into(),
        &|text| text.trim_end().into(),
    ];
    for save in saves {
        assert_eq!(read(save).await.unwrap(), clean);
    }
    let tabs = read(&|text| text.replace("  ", "\t").into()).await.unwrap_err();
    assert_mentions(&tabs, &["bundle.yaml", "tab", "line 3"]);
}

#[tokio::test]
async fn a_local_charms_image_and_includes_come_from_what_was_sent() {
    let rig = Rig::new("3.6").await;
    let charm = zip_of(&[
        ("metadata.yaml", "name: a\nresources: {img: {type: oci-image}}"),
        ("config.yaml", "options: {text: {type: string}, blob: {type: string}}"),
        ("manifest.yaml", "bases: [{name: ubuntu, channel: '24.04'}]"),
        ("dispatch", "#!/bin/sh\nstatus-set active \"$(cat \"$(resource-get img)\")\""),
    ]);
    let bundle = "applications: {a: {charm: ./charms/a.charm, num_units: 1, resources: {img: 'example.org/a:1'}}}";
    let overlay =
        "applications: {a: {options: {text: 'include-file://t', blob: 'include-base64://t'}}}";
    let mut source = json!({
        "bundle_yaml": bundle, "path": "bundles/bundle.yaml",
        "overlays": [{"yaml": overlay, "path": "site/overlay.yaml"}],
        "files": {"bundles/charms/a.charm": {"data": charm}},
    });
    let request =
        |source: &Value| json!({"name": "shop", "source": source, "wait": {"settle": "0s"}});
    rig.refusal("Install", request(&source)).await.mentions(&["site/t is missing"]);
    source["files"]["site/t"] = json!({"data": BASE64_STANDARD.encode("hi")});
    rig.succeed("Install", request(&source)).await;

    let config =
        rig.call("GetApplicationConfig", json!({"model": "shop", "application": "a"})).await;
    assert_eq!(config["config"], json!({"text": "hi", "blob": "aGk="}));
    assert_mentions(&rig.status("shop").await.to_string(), &["example.org/a:1"]);
    assert_eq!(rig.sent("Charms.ResolveCharms"), [Value::Null; 0]);
}

#[tokio::test]
async fn trust_from_an_overlay_needs_consent_and_goes_only_where_it_is_asked_for() {
    let rig = Rig::new("3.6").await;
    let overlay = "applications: {integrator: {charm: aws, num_units: 1, trust: true}}";
    let source = json!({"bundle_yaml": "applications: {web: {charm: web, num_units: 1}}", "overlays": [{"yaml": overlay}]});
    let mut request = json!({"name": "shop", "source": source, "wait": {"settle": "0s"}});
    rig.refusal("Install", request.clone())
        .await
        .is(Code::FailedPrecondition, "TRUST_REQUIRED")
        .mentions(&["integrator"]);
    assert_eq!(rig.sent("ModelManager.CreateModel").len(), 0);
    request["trust"] = true.into();
    rig.succeed("Install", request).await;
    for (application, trust) in [("integrator", true), ("web", false)] {
        let config =
            rig.call("GetApplicationConfig", json!({"model": "shop", "application": application}));
        assert_eq!(config.await["trust"], trust);
    }
}

#[tokio::test]
async fn pins_are_kept_and_stated_on_every_series() {
    for series in ["2.9", "3.6", "4.0"] {
        let rig = Rig::new(series).await;
        rig.fault("publish", json!({"charm": "certs", "channel": "edge", "revision": 127})).await;
        let bundle = "applications: {certs: {charm: certs, channel: latest/edge, revision: 52, base: ubuntu@22.04, num_units: 1}}";
        let charm =
            rig.install("shop", bundle, json!({})).await.end().await.success()["install"]["charms"]
                ["certs"]
                .take();
        assert_eq!(
            json!([charm["revision"], charm["channel"], charm["base"]]),
            json!([52, "latest/edge", "ubuntu@22.04"]),
            "{series}"
        );
    }
}

#[tokio::test]
async fn two_bundles_with_one_path_each_get_their_own_charm() {
    let rig = Rig::new("3.6").await;
    let install = async |name: &str| {
        let dispatch = format!("#!/bin/sh\nstatus-set active 'I am {name}'");
        let charm = zip_of(&[("metadata.yaml", "name: a"), ("dispatch", &dispatch)]);
        let source = json!({"bundle_yaml": "applications: {a: {charm: ./charms/a, num_units: 1}}", "files": {"charms/a": {"data": charm}}});
        rig.succeed("Install", json!({"name": name, "source": source, "wait": {"settle": "0s"}}))
            .await;
        assert_mentions(&rig.status(name).await.to_string(), &[&format!("I am {name}")]);
    };
    tokio::join!(install("left"), install("right"));
}

#[tokio::test]
async fn every_form_of_placement_lands_where_it_says() {
    let rig = Rig::new("3.6").await;
    let bundle = "
machines: {'4': , '9': }
applications:
  db: {charm: db, num_units: 2, to: ['9', '4']}
  boxed: {charm: x, num_units: 3, to: ['lxd:4', 'lxd:db/0', 'lxd:new']}
  beside: {charm: x, num_units: 2, to: [db]}
  free: {charm: x, num_units: 1, to: [new]}";
    rig.install("shop", bundle, json!({})).await.end().await.success();
    let model = rig.status("shop").await["model"].take();
    let machines = |it: &Value| {
        Value::from_iter(list(&it["units"]).iter().map(|unit| unit["machine"].clone()))
    };
    let found: Map<_, _> = list(&model["applications"])
        .iter()
        .map(|it| (it["name"].as_str().unwrap().to_owned(), machines(it)))
        .collect();
    let expected = json!({"free": ["0"], "db": ["2", "1"], "beside": ["2", "1"], "boxed": ["1/lxd/0", "2/lxd/0", "3/lxd/0"]});
    assert_eq!(json!(found), expected);
}

#[tokio::test]
async fn inspecting_shows_options_actions_and_the_readme() {
    let rig = Rig::new("3.6").await;
    let charm = BASE64_STANDARD.decode(zip_of_folder(&charm_folder("probe"))).unwrap();
    let bundle = b"applications: {db: {charm: ./db.charm, num_units: 1}}".to_vec();
    let archive =
        zip_of(&[("bundle.yaml", bundle), ("db.charm", charm), ("README.md", b"# Shop".to_vec())]);
    let request = json!({"source": {"archive": archive}, "parameters": {"db": {"scale": 3}}});
    let read = rig.call("Inspect", request).await;
    let (db, declared) = (&read["applications"][0], &read["applications"][0]["declared"]);
    assert_eq!(
        json!([
            read["readme"],
            db["units"],
            declared["options"]["failures"]["type"],
            declared["actions"]["run"]["required"]
        ]),
        json!(["# Shop", 3, "int", ["script"]])
    );
    assert_eq!(rig.sent("ModelManager.CreateModel").len(), 0);
    let text =
        rig.cli_ok(&["inspect", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/shop")]).await;
    assert_mentions(&text, &["ledger.orders", "ledger backup", "ledger:orders storefront:ledger"]);
}
