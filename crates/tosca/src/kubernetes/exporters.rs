//! The metrics exporters that monitoring policies ask for, from the operator's own manifests.

use formats::yaml;
use serde_json::{Value, json};

use super::manifest::INSTANCE;
use super::values::{is_blank, member, merged};
use crate::{Findings, Input, Policy};

const MONITORING: &str = "tosca.policies.Monitoring.MiCADO";
const EXPORTERS: [(&str, &str); 2] =
    [("enable_container_metrics", "cadvisor.yaml"), ("enable_node_metrics", "nodex.yaml")];

pub fn objects(input: Input<'_>, findings: &mut Findings) -> Vec<Value> {
    let policies = || input.template.policies.iter().filter(|policy| policy.types.is(MONITORING));
    for Policy { name, place, properties, .. } in policies() {
        if !is_blank(member(properties, "custom_exporters")) {
            findings.warn(place, format!("policy {name}: `custom_exporters` has no effect"));
        }
    }
    let mut objects = Vec::new();
    for (switch, file) in EXPORTERS {
        let Some(policy) = policies().find(|policy| member(&policy.properties, switch) == true)
        else {
            continue;
        };
        match exporter(input, file) {
            Ok(exporter) => objects.extend(exporter),
            Err(problem) => findings.refuse(
                &policy.place,
                format!("policy {}: `{switch}` needs the site's {file}, {problem}", policy.name),
            ),
        }
    }
    objects
}

fn exporter(input: Input<'_>, file: &str) -> Result<Vec<Value>, String> {
    let text = input.site.get(file).ok_or("which the operator has not supplied")?;
    let objects: Vec<Value> =
        yaml::parse_all(text).map_err(|error| format!("which is not YAML: {error}"))?;
    let label = json!({"metadata": {"labels": {INSTANCE: input.application}}});
    Ok(objects.into_iter().map(|object| merged(object, label.clone())).collect())
}
