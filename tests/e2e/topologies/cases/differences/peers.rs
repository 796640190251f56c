//! Where the files for Occopus and Policy Keeper differ from MiCADO's on purpose.

use std::fs;

use serde_json::{Value, json};

use super::Difference;
use crate::support::{merged, reference_data};

pub const DIFFERENCES: &[Difference] = &[
    Difference {
        file: "occopus-nodes.yaml",
        what: "on CloudSigma and CloudBroker, `context` reaches cloud-init",
        apply: append_context,
    },
    Difference {
        file: "occopus-infra.yaml",
        what: "a templated limit is its constant's value",
        apply: resolve_limits,
    },
    Difference {
        // It has no number: SOURCES.md lists it among the reference's failures.
        file: "policy-keeper.yaml",
        what: "a map is accepted as the default of `queries`, whatever type is declared",
        apply: write_face_detections_policy,
    },
];

fn append_context(_case: &str, expected: &mut Value) {
    for definitions in expected.as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
        let definition = &mut definitions[0];
        let description = definition.pointer_mut("/resource/description");
        let Some(context) = description.and_then(|it| it.as_object_mut()?.remove("context")) else {
            continue;
        };
        let own: Value = serde_yaml::from_str(context["cloud_config"].as_str().unwrap()).unwrap();
        let commands = &mut definition["contextualisation"]["context_template"]["runcmd"];
        commands.as_array_mut().unwrap().extend(own["runcmd"].as_array().unwrap().clone());
    }
}

fn resolve_limits(case: &str, expected: &mut Value) {
    let most_nodes = if case == "jqueuer" { 10 } else { 2 };
    for node in expected.get_mut("nodes").and_then(Value::as_array_mut).into_iter().flatten() {
        if node["scaling"]["max"] == "{{MAXNODES}}" {
            node["scaling"]["max"] = most_nodes.into();
        }
    }
}

fn write_face_detections_policy(case: &str, expected: &mut Value) {
    if case != "face-detection" {
        return;
    }
    let path = reference_data().unwrap().join("tosca/cases/face-detection/input/adt.yaml");
    let adt: Value = serde_yaml::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let policy = |index: usize| &adt["topology_template"]["policies"][index]["scalability"];
    let default = |index: usize, property: &str| {
        let kind = policy(index)["type"].as_str().unwrap();
        &adt["policy_types"][kind]["properties"][property]["default"]
    };
    let services = [(1, "hpedge"), (2, "cloudedge")].map(|(index, host)| {
        json!({
            "name": policy(index)["targets"][0],
            "hosts": [host],
            "min_instances": policy(index)["properties"]["min_instances"].to_string(),
            "max_instances": policy(index)["properties"]["max_instances"].to_string(),
            "scaling_rule": default(index, "scaling_rule"),
            "stage": "started",
            "priority": 100,
        })
    });
    let (first, second) = (&policy(1)["properties"], &policy(2)["properties"]);
    let data = json!({
        "sources": [first["sources"][0], first["sources"][1], second["sources"][1]],
        "constants": merged(first["constants"].clone(), second["constants"].clone()),
        "queries": default(2, "queries"),
    });
    *expected = json!({"stack": "app", "scaling": {"services": services}, "data": data});
}
