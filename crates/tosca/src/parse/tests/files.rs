//! Encodings, imports and archives.

use formats::archive::Builder;
use serde_json::json;

use super::*;

fn importing(imports: &str) -> String {
    format!("{VERSION}imports: {imports}\ntopology_template: {{}}")
}

#[test]
fn a_bom_crlf_and_utf16_read_the_same() {
    let main = EXAMPLE.replace("<h1>", "|\n            é\n            <h1>");
    let saved = |save: fn(&str) -> Vec<u8>| {
        let files = BTreeMap::from([("types.yaml".to_owned(), save(TYPES).into())]);
        let upload = Upload::new("adt.yaml", save(&main).into(), files);
        format!("{:?}", read(&upload, json!({}), &mut Web::default()).unwrap())
    };
    fn windows(text: &str) -> String {
        format!("\u{feff}{}", text.replace('\n', "\r\n"))
    }
    let plain = saved(|text| text.into());
    assert!(plain.contains("é\\n<h1>"), "{plain}");
    assert_eq!(saved(|text| format!("\u{feff}{text}").into()), plain);
    assert_eq!(saved(|text| text.replace('\n', "\r\n").into()), plain);
    assert_eq!(
        saved(|text| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect()),
        plain
    );
    assert_eq!(
        saved(|text| windows(text).encode_utf16().flat_map(u16::to_be_bytes).collect()),
        plain
    );
}

#[test]
fn a_repeated_key_is_a_warning_and_the_last_counts() {
    let main = EXAMPLE.replace("default: \"1.27\"", "default: old\n      default: new");
    let mut findings = Findings::default();
    let template =
        parse(&upload(&main, &[]), Default::default(), &mut Web::default(), &mut findings);
    assert_eq!(template.unwrap().nodes[0].properties["image"], "nginx:new");
    assert!(findings.warnings[0].message.contains("line 13"), "{findings:?}");
}

#[test]
fn imports_are_relative_to_their_file_and_each_is_read_once() {
    let (a, b) = ("http://127.0.0.1/x/a.yaml", "http://127.0.0.1/b.yaml");
    let mut web = Web::default();
    web.0.insert(a.into(), format!("{VERSION}imports: [../b.yaml]"));
    web.0.insert(b.into(), format!("{VERSION}imports: [x/a.yaml]"));
    let local = format!("{VERSION}imports: [../adt.yaml, named: {{file: '{a}'}}]");
    let upload = upload(&importing("[lib/local.yaml]"), &[("lib/local.yaml", &local)]);
    read(&upload, json!({}), &mut web).unwrap();
    assert_eq!(web.1, [a, b]);

    web.0.insert(b.into(), format!("{VERSION}changed: true"));
    assert_refused(read(&upload, json!({}), &mut web), &["b.yaml, line 2"]);
}

#[test]
fn an_import_cannot_name_a_file_outside_the_upload() {
    for (import, cause) in [
        ("file:///srv/types.yaml", "only http and https"),
        ("FILE:types.yaml", "only http and https"),
        ("/srv/types.yaml", "outside the upload"),
        ("a/../../types.yaml", "outside the upload"),
        ("http://me:secret@127.0.0.1/", "a user name or a password"),
    ] {
        let (upload, mut web) = (upload(&importing(&format!("['{import}']")), &[]), Web::default());
        assert_refused(read(&upload, json!({}), &mut web), &[cause]);
        assert!(web.1.is_empty() && upload.missing().is_empty());
    }
    assert!(upload("", &[]).file("../types.yaml").is_err());
}

#[test]
fn what_the_upload_lacks_is_listed() {
    let main = importing("[lib/a.yaml, 'http://127.0.0.1/']")
        + "\nmetadata: {context: {path: ./init.yaml}}";
    let upload = upload(&main, &[("lib/a.yaml", &importing("[b.yaml, ../types.yaml]"))]);
    assert_eq!(Vec::from_iter(upload.missing()), ["init.yaml", "lib/b.yaml"]);
}

#[test]
fn a_csar_substitutes_nodes_in_place_and_pools_inputs() {
    let main = format!(
        "{VERSION}imports: [shop.yaml]
topology_template:
  node_templates:
    shop: {{type: App, requirements: [host: vm]}}
    vm: {{type: Vm, requirements: [dependency: shop]}}"
    );
    let shop = format!(
        "{PRELUDE}topology_template:
  substitution_mappings: {{node_type: App}}
  inputs: {{image: {{type: string}}}}
  node_templates:
    front: {{type: App, properties: {{image: {{get_input: image}}}}}}
    raw: {{type: tosca.nodes.MiCADO.Kubernetes}}"
    );
    let mut csar = Builder::default();
    for (path, text) in [
        ("TOSCA-Metadata/TOSCA.meta", "CSAR-Version: 1.1\r\nEntry-Definitions: defs/main.yaml\r\n"),
        ("defs/main.yaml", &main),
        ("defs/shop.yaml", &shop),
        ("defs/types.yaml", TYPES),
    ] {
        csar.file(path, false, text.as_bytes()).unwrap();
    }
    let upload = Upload::new(
        "shop.csar",
        csar.finish().unwrap().slice(0, u64::MAX).unwrap(),
        BTreeMap::new(),
    );
    assert_eq!(upload.file("types.yaml").unwrap().unwrap(), TYPES);
    let template = read(&upload, json!({"image": "shop"}), &mut Web::default()).unwrap();
    let links = template.nodes.iter().flat_map(|node| {
        node.requirements
            .iter()
            .map(move |requirement| format!("{}>{}", node.name, requirement.node))
    });
    assert_eq!(Vec::from_iter(links), ["front>vm", "raw>vm", "vm>front", "vm>raw"]);
    assert_eq!(template.nodes[0].properties["image"], "shop");
    assert_eq!(template.nodes[0].place.file, "defs/shop.yaml");
}
