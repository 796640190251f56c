//! Real templates, translated and compared with what MiCADO made of them.

mod differences;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{assert_mentions, charmline, in_time, reference_data};

const CASES: usize = 23;
/// What each refusal must name.
const INVALID: [(&str, &[&str]); 2] = [
    ("invalid-operation", &["line 43", "configure"]),
    (
        "invalid-requirements",
        &[
            "test_custom_types.yaml, line 396",
            "bad_repo_name",
            "adt.yaml, line 54",
            "bad_req_name",
            "bad_rel_name",
            "location",
        ],
    ),
];

/// Parsed, by their paths.
type Files = BTreeMap<String, Value>;

#[tokio::test]
async fn the_valid_cases_agree_with_micado_but_for_the_listed_differences() {
    let Some(root) = root() else { return };
    let cases = names_in(&root.join("cases"));
    assert_eq!(cases.len(), CASES);
    let (mut mismatches, mut used) = (Vec::new(), BTreeSet::new());
    for case in cases.iter().filter(|case| INVALID.iter().all(|(invalid, _)| invalid != *case)) {
        let given = match translate(&root, case).await {
            Ok(files) => files,
            Err(complaint) => {
                mismatches.push(format!("{case}: {complaint}"));
                continue;
            }
        };
        let mut reference = read_all(&root.join("cases").join(case).join("expected"));
        reference.remove("kubernetes.rejected.yaml");
        for file in reference.keys().chain(given.keys()).collect::<BTreeSet<_>>() {
            let mut expected = reference.get(file).cloned().unwrap_or_default();
            for difference in differences::all().filter(|it| file.ends_with(it.file)) {
                let before = expected.clone();
                (difference.apply)(case, &mut expected);
                used.extend((expected != before).then_some(difference.what));
            }
            let given = given.get(file).unwrap_or(&Value::Null);
            compare(&format!("{case}/{file}:"), &expected, given, &mut mismatches);
        }
    }
    for difference in differences::all().filter(|it| !used.contains(it.what)) {
        mismatches.push(format!("no case shows this: {}", difference.what));
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[tokio::test]
async fn the_invalid_cases_are_refused_with_all_their_causes() {
    let Some(root) = root() else { return };
    for (case, causes) in INVALID {
        assert_mentions(&translate(&root, case).await.expect_err(case), causes);
    }
}

fn root() -> Option<PathBuf> {
    Some(reference_data()?.join("tosca"))
}

/// Gives the files, or the complaint.
async fn translate(root: &Path, case: &str) -> Result<Files, String> {
    let (folder, out) = (root.join("cases").join(case), TempDir::new().unwrap());
    let about = read(&folder.join("case.json"));
    let mut command = charmline();
    command.args(["topology", "translate"]).arg(folder.join(about["entry"].as_str().unwrap()));
    command.arg("--out").arg(out.path()).args(["--app-id", about["app_id"].as_str().unwrap()]);
    command.arg("--import-map").arg(root.join("types/urls.json"));
    command.arg("--site").arg(root.join("fixtures"));
    for (name, value) in about["inputs"].as_object().unwrap() {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        command.args(["--input", &format!("{name}={value}")]);
    }
    let output = in_time(case, command.output()).await.unwrap();
    if output.status.success() {
        return Ok(read_all(out.path()));
    }
    assert_eq!((output.status.code(), names_in(out.path()).len()), (Some(1), 0), "{output:?}");
    Err(String::from_utf8(output.stderr).unwrap())
}

fn names_in(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn read_all(folder: &Path) -> Files {
    let mut files = Files::new();
    for name in names_in(folder) {
        let path = folder.join(&name);
        if path.is_dir() {
            let inner = read_all(&path).into_iter();
            files.extend(inner.map(|(file, content)| (format!("{name}/{file}"), content)));
        } else {
            files.insert(name, read(&path));
        }
    }
    files
}

/// Reads YAML with another library than the one that wrote it.
fn read(path: &Path) -> Value {
    let (name, text) = (path.to_str().unwrap(), fs::read_to_string(path).unwrap());
    if name.ends_with(".json") {
        serde_json::from_str(&text).expect(name)
    } else if name.ends_with("kubernetes.yaml") || name.ends_with("kubernetes.rejected.yaml") {
        let documents = serde_yaml::Deserializer::from_str(&text);
        documents.map(|document| Value::deserialize(document).expect(name)).collect()
    } else {
        serde_yaml::from_str(&text).expect(name)
    }
}

/// Notes each place at which the two differ.
fn compare(place: &str, expected: &Value, given: &Value, mismatches: &mut Vec<String>) {
    match (expected, given) {
        (Value::Object(left), Value::Object(right)) => {
            for key in left.keys().chain(right.keys()).collect::<BTreeSet<_>>() {
                let place = format!("{place}/{key}");
                match (left.get(key), right.get(key)) {
                    (Some(left), Some(right)) => compare(&place, left, right, mismatches),
                    (Some(_), None) => mismatches.push(format!("{place} is missing")),
                    (None, _) => mismatches.push(format!("{place} is not expected")),
                }
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (index, (left, right)) in left.iter().zip(right).enumerate() {
                compare(&format!("{place}/{index}"), left, right, mismatches);
            }
        }
        _ if expected == given => {}
        _ => mismatches.push(format!("{place} is {given}, and not {expected}")),
    }
}
