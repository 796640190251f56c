//! Bundles and charm folders that Juju takes, and what is said of those that it does not.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use tonic::Code;

use crate::support::{Rig, assert_mentions, charm_folder, charmline, probe_bundle};

fn folder_of(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

async fn inspect(path: &Path) -> Result<Value, String> {
    let output = charmline().args(["inspect", "-o", "json"]).arg(path).output().await.unwrap();
    serde_json::from_slice(&output.stdout)
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

async fn inspect_bundle(text: &str) -> Result<Value, String> {
    inspect(&folder_of(&[("bundle.yaml", text)]).path().join("bundle.yaml")).await
}

fn site_with(lines: &str) -> String {
    format!("applications:\n  site:\n    charm: site\n    num_units: 1\n{lines}")
}

#[tokio::test]
async fn options_have_the_values_that_juju_reads() {
    let options = "    options:\n      commit: 4821e07\n      size: 1_000\n      id: 9007199254740993\n      port: 80\n      port: 8080\n";
    let read = inspect_bundle(&site_with(options)).await.unwrap();
    let expected =
        json!({"commit": "4821e07", "size": 1000.0, "id": "9007199254740993", "port": 8080.0});
    assert_eq!(read["applications"][0]["options"], expected);
    let warning = "bundle.yaml, line 10: application site: `options.port` is also given on line 9";
    assert_mentions(read["warnings"][0].as_str().unwrap(), &[warning]);
}

#[tokio::test]
async fn an_offers_url_may_name_the_endpoint_to_relate_to() {
    let rest = "saas: {db: {url: 'admin/data.pg:database'}}\nrelations: [[site, db]]";
    let read = inspect_bundle(&site_with(rest)).await.unwrap().to_string();
    assert_mentions(&read, &["\"admin/data.pg\"", "\"db:database\""]);
}

#[tokio::test]
async fn trust_among_the_options_needs_the_same_consent_and_large_integers_arrive_whole() {
    let rig = Rig::new("3.6").await;
    let options = "{trust: true, fail-in: 4821e07, failures: 9_007_199_254_740_993}";
    let bundle =
        format!("applications: {{db: {{charm: ./probe, num_units: 1, options: {options}}}}}");
    let request = json!({"name": "shop", "source": probe_bundle(&bundle)});
    rig.refusal("Install", request).await.is(Code::FailedPrecondition, "TRUST_REQUIRED");
    rig.install("shop", &bundle, json!({"trust": true})).await.end().await.success();

    let config =
        rig.call("GetApplicationConfig", json!({"model": "shop", "application": "db"})).await;
    assert_eq!(config["trust"], true);
    assert_mentions(&config.to_string(), &["\"4821e07\"", "\"9007199254740993\""]);
}

#[tokio::test]
async fn a_complaint_about_a_bundle_has_its_place_and_the_right_form() {
    for (lines, complaint) in [
        (
            "    to: lxd:0",
            "line 5: application site: `to` must be a list, as in `to: [lxd:0, new]`",
        ),
        (
            "    options: [a]",
            "line 5: application site: `options` must be a map, as in `options: {port",
        ),
        ("    expose: maybe", "line 5: application site: `expose` must be true or false"),
        (
            "    storage:\n      data: {size: 1G}",
            "line 6: application site: `storage.data` must be one value, as in",
        ),
        (
            "    offers: {a: {endpoint: [b]}}",
            "`offers.a` has an unknown key `endpoint` (the nearest known one is `endpoints`)",
        ),
        ("    base: jammy", "line 5: application site: `base`: "),
        (
            "    options:\n      motd: a: b",
            "line 6: application site: this is not valid YAML, at or after `options.motd`",
        ),
        ("machines: ['0']", "line 5: `machines` must be a map, as in"),
        ("saas: {db: admin/data.db}", "line 5: saas db: it must be a map with `url`, as in"),
        (
            "relations: [site, db]",
            "line 5: `relations[0]` must be a list, as in `relations: [[web:db",
        ),
    ] {
        let said = inspect_bundle(&site_with(lines)).await.unwrap_err();
        assert_mentions(&said, &["bundle.yaml, line", complaint]);
    }
    let read = inspect_bundle(&site_with("    constraint: mem=1G")).await.unwrap();
    assert_mentions(read["warnings"][0].as_str().unwrap(), &["line 5", "write `constraints`"]);
}

#[tokio::test]
async fn a_complaint_about_a_charm_has_its_file_line_and_key() {
    for (file, text, complaint) in [
        ("metadata.yaml", "name: a\nprovides: [db]", "line 2: `provides` must be a map"),
        (
            "metadata.yaml",
            "name: a\npeers:\n  ring: {}",
            "line 3: `peers.ring` must be an interface name",
        ),
        ("metadata.yaml", "summary: a", "line 1: it needs `name`"),
        (
            "config.yaml",
            "options:\n  a:\n    type: str",
            "line 3: `options.a.type` must be one of: string, int",
        ),
        ("actions.yaml", "backup: Saves it.", "line 1: `backup` must be a map"),
    ] {
        let charm = folder_of(&[("metadata.yaml", "name: a"), ("dispatch", ""), (file, text)]);
        assert_mentions(
            &inspect(charm.path()).await.unwrap_err(),
            &[&format!("{file}, {complaint}")],
        );
    }
}

#[tokio::test]
async fn an_unbuilt_source_gets_the_advice_to_build_it() {
    for (files, advice) in [
        (["charmcraft.yaml", "metadata.yaml"], "run `charmcraft pack`"),
        (["layer.yaml", "metadata.yaml"], "`charm build`"),
        (["src/layer.yaml", "src/metadata.yaml"], "`charm build`"),
    ] {
        let source = folder_of(&files.map(|name| (name, "name: notes")));
        symlink("/usr/bin/python3", source.path().join("python")).unwrap();
        let said = inspect(source.path()).await.unwrap_err();
        assert!(said.contains(advice) && !said.contains("archive"), "{said}");
    }
}

#[tokio::test]
async fn what_jujuignore_names_never_reaches_the_unit() {
    let cases: Value =
        serde_json::from_slice(&fs::read(charm_folder("jujuignore.json")).unwrap()).unwrap();
    let list = |key: &str| {
        Vec::from_iter(cases[key].as_array().unwrap().iter().map(|it| it.as_str().unwrap()))
    };
    let charm = folder_of(&Vec::from_iter(
        [list("kept"), list("left_out")].concat().into_iter().map(|name| (name, "1")),
    ));
    let at = |name| charm.path().join(name);
    for name in ["metadata.yaml", "dispatch", "actions.yaml", "config.yaml", "manifest.yaml"] {
        fs::copy(charm_folder("probe").join(name), at(name)).unwrap();
    }
    symlink("/usr/bin/python3", at("venv/python")).unwrap();
    for unreadable in list("unreadable") {
        fs::write(at(".jujuignore"), format!("\n{unreadable}")).unwrap();
        assert_mentions(&inspect(charm.path()).await.unwrap_err(), &[".jujuignore, line 2"]);
    }
    fs::write(at(".jujuignore"), format!("\u{feff}{}", list("rules").join("\r\n"))).unwrap();
    let bundle = folder_of(&[(
        "bundle.yaml",
        &format!("applications: {{db: {{charm: {:?}, num_units: 1}}}}", charm.path()),
    )]);

    let rig = Rig::new("3.6").await;
    rig.cli_ok(&["install", "shop", bundle.path().to_str().unwrap(), "--settle", "0s"]).await;
    let ended = rig.script("find . -type f", json!({})).await.end().await;
    let found =
        Vec::from_iter(ended.task()["stdout"].as_str().unwrap().lines().map(|line| &line[2..]));
    assert!(list("kept").iter().all(|name| found.contains(name)), "{found:?}");
    assert!(
        !list("left_out").iter().chain(&[".jujuignore"]).any(|name| found.contains(name)),
        "{found:?}"
    );
}
