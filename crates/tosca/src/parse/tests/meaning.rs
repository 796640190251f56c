//! What a template means, and what is wrong with it.

use serde_json::json;

use super::*;
use crate::Output;

pub const RICH: &str = r#"
  inputs:
    tag: {type: string, default: "1.0", constraints: [pattern: '[\d.]+']}
    count: {type: integer, default: 2, constraints: [in_range: [1, 5]]}
    ports: {type: list, default: [81, 82], entry_schema: integer}
    password: {type: secret, default: hunter2}
    note: {type: string, required: false}
  node_templates:
    worker:
      type: App
      occurrences: [1, 10]
      instance_count: {get_input: count}
      properties:
        image: {get_property: [my_web, image]}
        ports: [port: {get_input: [ports, INDEX]}]
    my_web:
      type: App
      properties:
        image: {concat: ["web:", {get_input: tag}]}
        environment:
          Z: 'n={ "get_input": "count" }{get_input:note} {{KEPT}}'
          A: {token: [{get_property: [SELF, image]}, ":", 1]}
          M: {get_property: [HOST, scalable, max_instances]}
          J: {join: [{get_input: ports}, ","]}
          T: {token: plain}
      requirements:
        - host: the.vm
      interfaces:
        Kubernetes: {create: {inputs: {spec: {replicas: {get_input: count}}}}}
    the.vm:
      type: Vm
      capabilities:
        scalable: {properties: {max_instances: 3}}
        host: {properties: {mem_size: 2 GB}}
  policies:
    - scale:
        type: tosca.policies.Scaling.MiCADO
        targets: [my_web]
        properties: {min_instances: {get_input: count}, max_instances: '{{MAX}}'}
  outputs:
    port: {value: {get_attribute: [my_web, port]}}
    image: {value: {get_attribute: [worker-2, image]}}
"#;

#[test]
fn functions_are_evaluated_in_properties_interfaces_policies_and_outputs() {
    let template = topology(RICH, json!({"tag": "2.5"})).unwrap();
    let web = template.node("my-web").unwrap();
    let environment =
        json!({"Z": "n=2 {{KEPT}}", "A": "2.5", "M": 3, "J": "81,82", "T": {"token": "plain"}});
    assert_eq!(json!(web.properties), json!({"image": "web:2.5", "environment": environment}));
    assert_eq!(web.key_order["environment"], ["Z", "A", "M", "J", "T"]);
    let inputs = json!({"kind": "Deployment", "spec": {"replicas": 2}});
    assert_eq!(json!(web.interface("Kubernetes")), inputs);
    assert_eq!(web.requirements[0].node, "the-vm");
    assert!(web.requirements[0].relationship.is("tosca.relationships.HostedOn"));

    let policy = &template.policies[0];
    assert_eq!(policy.targets, ["my-web"]);
    assert_eq!(json!(policy.properties), json!({"min_instances": "2", "max_instances": "{{MAX}}"}));
    let port = Output::Attribute { node: "my-web".into(), attribute: "port".into() };
    assert_eq!(template.outputs["port"], port);
    assert_eq!(template.outputs["image"], Output::Value(json!("web:2.5")));
    assert_eq!(template.secrets, ["hunter2", "2.5"]);
}

#[test]
fn copies_come_last_and_each_takes_its_own_item() {
    for inputs in [
        json!({"count": 3.0, "ports": [1.0, 2.0, 3.0]}),
        json!({"count": "3", "ports": "[1, 2, 3]"}),
    ] {
        let template = topology(RICH, inputs).unwrap();
        let names: Vec<_> = template.nodes.iter().map(|node| &node.name).collect();
        assert_eq!(names, ["my-web", "the-vm", "worker-1", "worker-2", "worker-3"]);
        assert_eq!(template.nodes[4].properties["ports"], json!([{"port": 3}]));
    }
    assert_refused(topology(RICH, json!({"count": 3})), &["fewer items than `instance_count`"]);
    let narrow = RICH.replace("[1, 10]", "[3, UNBOUNDED]");
    assert_refused(topology(&narrow, json!({})), &["outside `occurrences`", "no node `worker-2`"]);
}

#[test]
fn inputs_are_checked_and_never_evaluated_or_quoted() {
    let text = "
  inputs: {host: {type: string}, size: {type: integer, constraints: [less_than: 9]}}
  node_templates:
    web: {type: App, properties: {image: {get_input: host}}, requirements: [host: {get_input: host}]}";
    assert_refused(topology(text, json!({})), &["`host` has no default", "`size` has no default"]);
    let result = topology(text, json!({"host": "hunter2", "size": 4711, "sise": 1}));
    let errors = result.as_ref().unwrap_err().concat();
    assert!(!errors.contains("hunter2") && !errors.contains("4711"), "{errors}");
    assert_refused(result, &["no input `sise`", "`less_than: 9`", "no node of that name"]);

    let text = text.replace(", requirements: [host: {get_input: host}]", "");
    let template = topology(&text, json!({"host": "{get_input: size}", "size": 1})).unwrap();
    assert_eq!(template.nodes[0].properties["image"], "{get_input: size}");
}

#[test]
fn all_mistakes_are_reported_together_with_their_lines() {
    let text = "
  node_templates:
    web:
      type: App
      properties:
        imag: web
        name: my_web
        ports: [nodePort: 80]
        args: [get_attribute: [vm, address]]
      requirements:
        - hots: vm
        - volume: {node: vm, relationship: {type: tosca.relationships.AttachesTo}}
      interfaces: {Kubernetes: {configure: {}}}
      artifacts: {image: {file: web, repository: mine}}
    vm: {type: tosca.nodes.MiCADO.EC2.Compute, properties: {region_name: 1, image_id: a}}
    odd: {type: Odd}
  policies:
    - watch: {type: tosca.policies.Monitoring.MiCADO, targets: [db]}";
    assert_refused(
        topology(text, json!({})),
        &[
            "adt.yaml, line 9: the node `web` has no property `imag`",
            "line 10: the node `web`: `name` cannot have an underscore",
            "line 11: `nodePort` of an entry of `ports` of the node `web` breaks the constraint",
            "line 12: `args` of the node `web`: this attribute is known only once the application runs",
            "line 14: the node `web`: `App` has no requirement `hots`",
            "line 15: `relationship` of the node `web`: the relationship `tosca.relationships.AttachesTo` needs the property `location`",
            "line 16: the node `web`: the interface `Kubernetes` cannot have `configure`",
            "line 17: `repository` of the node `web`: there is no repository `mine`",
            "line 18: `region_name` of the node `vm` must be of type string; quote it",
            "line 18: the node `vm` needs the property `instance_type`",
            "line 19: `type` of the node `odd`: there is no type `Odd`",
            "line 21: `targets` of the policy `watch`: there is no node `db`",
        ],
    );
}

#[test]
fn constraints_compare_by_type() {
    for (kind, constraint, good, bad) in [
        ("scalar-unit.size", "greater_than: 1 GB", "1 GiB", "999 MB"),
        ("version", "greater_or_equal: 1.9.0", "1.10.0", "1.8.9"),
        ("timestamp", "less_than: 2020-01-01", "2019-12-31T23:00:00Z", "2020-01-02"),
        ("float", "in_range: [0.5, UNBOUNDED]", "7", "0.25"),
        ("string", "valid_values: [a, b]", "b", "c"),
        ("string", "pattern: a+", "aa", "aab"),
        ("list", "max_length: 1", "[a]", "[a, b]"),
    ] {
        let text = format!(" {{inputs: {{it: {{type: {kind}, constraints: [{constraint}]}}}}}}");
        topology(&text, json!({"it": good})).unwrap();
        assert_refused(topology(&text, json!({"it": bad})), &["breaks the constraint"]);
    }
}

#[test]
fn a_finding_names_its_node_and_its_key() {
    for (web, finding) in [
        ("{type: Ap}", "`type` of the node `web`: there is no type `Ap`"),
        (
            "{type: App, requirements: db}",
            "the node `web`: `requirements` must be a list; write `- ITEM`",
        ),
        (
            "{type: App, requirements: [host: vm]}",
            "`host` of the node `web`: there is no node `vm`",
        ),
    ] {
        assert_refused(
            topology(&format!(" {{node_templates: {{web: {web}}}}}"), json!({})),
            &[finding],
        );
    }
}
