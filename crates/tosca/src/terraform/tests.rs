use serde_json::{Value, json};

use super::*;
use crate::{Template, Types, Upload};

fn node(name: &str, cloud: &str, inputs: Value) -> Node {
    Node {
        name: name.to_owned(),
        types: Types(vec![format!("tosca.nodes.MiCADO.{cloud}.Compute")]),
        interfaces: vec![(INTERFACE.to_owned(), serde_json::from_value(inputs).unwrap())],
        ..Node::default()
    }
}

/// Translates the nodes. On failure, returns all the errors as one string.
fn translated(nodes: Vec<Node>) -> Result<Part, String> {
    let (template, mut findings) = (Template { nodes, ..Template::default() }, Findings::default());
    let upload = Upload::new("adt.yaml", Default::default(), BTreeMap::new());
    let site = BTreeMap::from([("cloud_init_worker.yaml".to_owned(), "runcmd: [ls]".to_owned())]);
    let input = Input { application: "app", template: &template, upload: &upload, site: &site };
    translate(input, &mut findings).ok_or_else(|| format!("{:?}", findings.errors))
}

fn resource(part: &Part, kind: &str) -> Value {
    let main: Value = serde_json::from_str(&part.files["terraform/main.tf.json"]).unwrap();
    main["resource"][kind][0]["vm"].clone()
}

#[test]
fn text_stays_text_in_values_and_keys() {
    let tags = json!({"${a}": "%{ if b }", "count": "$${c}", "Name": "cost$"});
    let part = translated(vec![node("vm", "EC2", json!({"region_name": "r", "tags": tags}))]);
    assert_eq!(
        resource(&part.unwrap(), "aws_instance")["tags"],
        json!({"$${a}": "%%{ if b }", "count": "$$${c}", "Name": "cost${\"$\"}${each.key}"})
    );
}

#[test]
fn a_carriage_return_does_not_unsettle_the_escapes_after_it() {
    assert_eq!(text::literal(&json!("a$\r${b}")), r#"a${"$"}${"\r"}$${b}"#);
}

#[test]
fn meta_arguments_are_refused_for_every_cloud_and_at_any_depth() {
    for cloud in ["EC2", "Nova", "Azure", "GCE", "OCI"] {
        for word in ["provisioner", "connection", "lifecycle", "count", "for_each", "dynamic"] {
            for inputs in [json!({word: {}}), json!({"disk": [{word: {}}]})] {
                let errors = translated(vec![node("vm", cloud, inputs)]).err().unwrap();
                assert!(errors.contains(&format!("`{word}` is a meta-argument")), "{errors}");
            }
        }
    }
}

#[test]
fn what_would_steer_credentials_or_cannot_be_written_is_refused() {
    let ec2 = |name, region| node(name, "EC2", json!({"region_name": region}));
    let nova = |provider| node("vm", "Nova", json!({"provider": provider}));
    for (nodes, cause) in [
        (vec![node("vm", "EC2", json!({"provider": "aws.b"}))], "`provider` is a meta-argument"),
        (vec![nova(json!({"cacert_file": "ca.pem"}))], "`provider.cacert_file` is the operator's"),
        (vec![nova(json!({"endpoint_overrides": {}}))], "`provider.endpoint_overrides` is the"),
        (vec![node("vm", "Azure", json!({"use_msi": "true"}))], "remove `use_msi`"),
        (vec![node("vm", "Azure", json!({}))], "`admin_password` for Windows"),
        (vec![node("vm", "Other", json!({}))], "knows no cloud"),
        (vec![ec2("a}b", "r")], "cannot take this name"),
        (vec![ec2("version", "r")], "cannot take this name"),
        (vec![ec2("a", "north"), ec2("b", "south")], "differs from an earlier ec2 node's"),
    ] {
        let errors = translated(nodes).err().unwrap();
        assert!(errors.contains(cause), "{errors}");
    }
}

#[test]
fn a_windows_machine_gets_its_cloud_init_and_callers_never_see_its_password() {
    let inputs = json!({
        "resource_group": "a b", "virtual_network": "n", "subnet": "s", "size": "B1",
        "network_security_group": "g", "admin_password": "${hunter2}",
    });
    let part = translated(vec![node("vm", "Azure", inputs)]).unwrap();
    assert!(resource(&part, "azurerm_windows_virtual_machine")["custom_data"].is_string());
    assert_eq!(part.private["terraform/vm-admin-password"], "${hunter2}");
    assert!(part.files.values().all(|text| !text.contains("hunter2")));
}

#[test]
fn a_volume_size_boots_nova_from_a_volume() {
    let inputs = json!({"auth_url": "http://127.0.0.1:1", "image_id": "i", "volume_size": 20});
    let part = translated(vec![node("vm", "Nova", inputs)]).unwrap();
    let instance = resource(&part, "openstack_compute_instance_v2");
    assert_eq!(instance["block_device"]["volume_size"], 20);
    assert_eq!(instance.get("image_id"), None);
}

#[test]
fn counts_are_kept_and_raised_to_the_minimum() {
    let counts = |value| serde_json::from_value::<Counts>(value).unwrap();
    let current = counts(json!({"grown": ["4", "7"], "raised": ["2"], "gone": ["1"]}));
    let wanted = counts(json!({"grown": ["1"], "raised": ["1", "2", "3"], "new": ["1"]}));
    assert_eq!(
        carry_over(current, &wanted),
        counts(json!({"grown": ["4", "7"], "raised": ["2", "1", "3"], "new": ["1"]}))
    );
}
