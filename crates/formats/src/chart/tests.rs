use serde_json::{Value, json};

use super::index::Wanted;
use super::*;
use crate::archive::Builder;

const METADATA: (&str, &[u8]) = (METADATA_FILE, b"name: web\nversion: 1.10\nappVersion: 2.0\n");

fn folder(files: &[(&str, &[u8])]) -> Blob {
    let mut builder = Builder::default();
    for (path, content) in files {
        match content.strip_prefix(b"-> ") {
            Some(target) => builder.link(path, str::from_utf8(target).unwrap()).unwrap(),
            None => builder.file(path, false, *content).unwrap(),
        }
    }
    builder.finish().unwrap()
}

fn packed(files: &[(&str, &[u8])]) -> Bytes {
    Chart::open(&folder(files)).unwrap().packed.slice(0, u64::MAX).unwrap()
}

fn error(files: &[(&str, &[u8])]) -> String {
    Chart::open(&folder(files)).err().unwrap().to_string()
}

#[test]
fn a_chart_is_told_from_a_charm_that_carries_one() {
    let sources = [
        folder(&[METADATA, ("files/metadata.yaml", b"")]),
        packed(&[METADATA]).into(),
        folder(&[("metadata.yaml", b""), ("a/Chart.yaml", b"")]),
        Bytes::from("applications: {}").into(),
    ];
    assert_eq!(
        sources.each_ref().map(Chart::looks_like_one),
        [Some(true), Some(true), Some(false), None]
    );
}

#[test]
fn versions_stay_text() {
    let metadata = Chart::open(&folder(&[METADATA])).unwrap().metadata;
    assert_eq!((&*metadata.version, metadata.app_version.as_deref()), ("1.10", Some("2.0")));
}

#[test]
fn helm_gets_copies_for_links_and_nothing_that_is_ignored() {
    let rules = (".helmignore", &b"\xef\xbb\xbf# notes\r\n*.key\r/top\nci/\r\n"[..]);
    let names = ["a/b.key", "top", "a/top", "ci/x", "a/ci", "templates/.x.swp"];
    let mut files = Vec::from(names.map(|name| (name, &b"text"[..])));
    files.extend([METADATA, rules, ("link", b"-> a/top")]);
    let given = Archive::open(packed(&files).into()).unwrap().unwrapped().unwrap();
    let kept = Vec::from_iter(given.paths());
    assert_eq!(kept, [".helmignore", "Chart.yaml", "a/ci", "a/top", "link"]);
    assert_eq!(given.read("link", 9).unwrap().unwrap(), b"text");
    for target in [&b"-> /etc/passwd"[..], b"-> ../x", b"-> absent"] {
        assert!(error(&[METADATA, ("link", target)]).contains("replace it with a copy"));
    }
}

#[test]
fn a_schema_that_reaches_out_is_found_in_any_subchart() {
    let outward = |schema: Value| {
        let schema = schema.to_string();
        let inner = packed(&[METADATA, ("values.schema.json", schema.as_bytes())]);
        let middle = packed(&[METADATA, ("charts/b.tgz", &inner)]);
        Chart::open(&folder(&[METADATA, ("charts/a/charts/c.tgz", &middle)]))
            .unwrap()
            .outward_schema
    };
    for schema in [
        json!({"properties": {"a": {"$ref": "file:///etc/x.json"}}}),
        json!({"allOf": [{"$dynamicRef": "other.json#a"}]}),
        json!({"$schema": "http://json-schema.org/own"}),
    ] {
        assert_eq!(
            outward(schema).unwrap(),
            "charts/a/charts/c.tgz/charts/b.tgz/values.schema.json"
        );
    }
    let own = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"$ref": {"$ref": "#/definitions/a"}},
    });
    assert_eq!(outward(own), None);
}

#[test]
fn copies_through_links_count_towards_the_limit() {
    let (large, names) = (vec![0; 5 << 20], Vec::from_iter((0..21).map(|n| n.to_string())));
    let mut files = vec![METADATA, ("large", &large)];
    files.extend(names.iter().map(|name| (name.as_str(), &b"-> large"[..])));
    assert!(error(&files).contains("100 MiB"));
}

#[test]
fn values_are_merged_and_set_as_helm_does() {
    let mut all = values::read(b"a: {b: 1, c: [1, 2]}\nd: 1\n---\n---\na: {c: [3]}\nd:\n").unwrap();
    for (path, text) in [("a.c[2].e", "007"), (r"f.x\.io/y", "True"), ("a.b.g", "{1,z}")] {
        values::set(&mut all, path, values::typed(text)).unwrap();
    }
    let expected = json!({
        "a": {"b": {"g": [1, "z"]}, "c": [3, null, {"e": "007"}]}, "d": null, "f": {"x.io/y": true},
    });
    assert_eq!(Value::Object(all.clone()), expected);
    for path in ["", "a.", ".a", "[0]", "a[", "a[x]", "a[0]b", "a[1001]", "a\\", &"a.".repeat(40)] {
        assert!(values::set(&mut all, path, 1.into()).is_err(), "{path}");
    }
    assert_eq!(values::dropped(&all, &values::read(b"a: {b: 1}\nd: 2").unwrap()), ["a.c", "f"]);
    assert!(values::read(b"- a").unwrap_err().contains("mapping"));
}

#[test]
fn a_range_takes_the_highest_version_that_fits() {
    let all = ["1.2.0", "1.10.0", "1.2.5", "v2.0.0", "3.0.0-rc.1", "latest", "1.2.5+b"];
    for (wanted, chosen) in [
        ("", "v2.0.0"),
        ("1.2.0", "1.2.0"),
        ("2.0.0", "v2.0.0"),
        ("1.2.5+b", "1.2.5+b"),
        ("^1.2", "1.10.0"),
        ("~1.2.0", "1.2.5"),
        (">= 1.0, < 1.2.3", "1.2.0"),
        ("0.x || 1.0 - 1.2.1", "1.2.0"),
        (">=3.0.0-0", "3.0.0-rc.1"),
    ] {
        assert_eq!(Wanted::parse(wanted).unwrap().choose(all).unwrap(), chosen, "{wanted}");
    }
    assert!(Wanted::parse("4.x").unwrap().choose(all).unwrap_err().contains("3.0.0-rc.1, v2.0.0"));
    for unknown in ["latest", ">1.0 !=2.0.0", "1.x junk"] {
        assert!(Wanted::parse(unknown).is_err(), "{unknown}");
    }
    let is_exact = |text| Wanted::parse(text).unwrap().exact().is_some();
    assert_eq!(["1.2.3", "v1.2.3-a+b", "1.2", "^1.2.3"].map(is_exact), [true, true, false, false]);
}

#[test]
fn a_manifest_is_read_as_kubernetes_reads_it() {
    let text = "# Source: a\n---\n# only a comment\n---\nkind: List\nitems:\n- kind: ConfigMap\n  \
        metadata: {name: a, name: b}\n  data: {9000: x, mode: 0644}\n";
    let objects = manifest::read(text).unwrap();
    assert_eq!(Vec::from_iter(objects.iter().map(ToString::to_string)), ["ConfigMap/b"]);
    assert_eq!(objects[0].0["data"], json!({"9000": "x", "mode": 420}));
}
