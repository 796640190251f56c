//! Where our Terraform files differ from MiCADO's on purpose.

use serde_json::{Value, json};

use super::Difference;

const MAIN: &str = "main.tf.json";
/// For a token that a script outside MiCADO's submitter filled in.
const TOKEN_VARIABLES: [&str; 2] = ["preprocess", "ostoken"];

pub const DIFFERENCES: &[Difference] = &[
    Difference {
        file: MAIN,
        what: "no credentials, no comment, and current providers in `required_providers`",
        apply: without_credentials,
    },
    Difference {
        file: "terraform.tfvars.json",
        what: "no variables for EGI's token",
        apply: |_, counts| remove(counts, &TOKEN_VARIABLES),
    },
    Difference {
        file: MAIN,
        what: "Nova's key pairs and floating IPs have no time in their names",
        apply: without_the_time,
    },
    Difference { file: MAIN, what: "Nova, GCE and OCI nodes have outputs", apply: with_outputs },
    Difference {
        file: MAIN,
        what: "Azure's data sources are named after each node",
        apply: with_data_by_node,
    },
];

fn without_credentials(_: &str, main: &mut Value) {
    let Some(providers) = main.get_mut("provider").and_then(Value::as_object_mut) else { return };
    let mut required = json!({});
    for (name, arguments) in providers {
        let (owner, version, credentials): (_, _, &[&str]) = match name.as_str() {
            "aws" => ("hashicorp", "~> 6.0", &["access_key", "secret_key"]),
            "openstack" => (
                "terraform-provider-openstack",
                ">= 1.31, < 3.0",
                &["user_name", "password", "domain_name", "token"],
            ),
            "azurerm" => (
                "hashicorp",
                "~> 4.0",
                &["subscription_id", "tenant_id", "client_id", "client_secret"],
            ),
            "google" => ("hashicorp", "~> 7.0", &["credentials"]),
            _ => (
                "oracle",
                "~> 8.0",
                &["tenancy_ocid", "user_ocid", "fingerprint", "private_key_path"],
            ),
        };
        remove(arguments, &[credentials, &["version"]].concat());
        required[name] = json!({"source": format!("{owner}/{name}"), "version": version});
    }
    main["terraform"] = json!({"required_providers": required});
    remove(&mut main["variable"], &TOKEN_VARIABLES);
    remove(main, &["//"]);
}

fn without_the_time(_: &str, main: &mut Value) {
    for (key, _) in blocks(main, "resource", "openstack_compute_keypair_v2") {
        let new = key.replace("-1700000000", "");
        replace(main, &format!(r#""name":"{key}""#), &format!(r#""name":"app-{new}""#));
        let reference = format!(r#""key_pair":"${{openstack_compute_keypair_v2.{new}.name}}""#);
        replace(main, &format!(r#""key_pair":"{key}""#), &reference);
    }
    replace(main, "-1700000000", "");
}

fn with_outputs(_: &str, main: &mut Value) {
    let each = |kind: &str, name: &str, attribute: &str| {
        json!(format!("${{[for i in {kind}.{name} : i.{attribute}]}}"))
    };
    for (kind, private, public) in [
        ("openstack_compute_instance_v2", "access_ip_v4", None),
        (
            "google_compute_instance",
            "network_interface[0].network_ip",
            Some("network_interface[0].access_config[0].nat_ip"),
        ),
        ("oci_core_instance", "private_ip", Some("public_ip")),
    ] {
        for (node, _) in blocks(main, "resource", kind) {
            main["output"][&node]["value"]["private_ips"] = each(kind, &node, private);
            if let Some(public) = public {
                main["output"][&node]["value"]["public_ips"] = each(kind, &node, public);
            }
        }
    }
    let kind = "openstack_compute_floatingip_associate_v2";
    for (name, _) in blocks(main, "resource", kind) {
        let node = name.strip_suffix("-fip-assoc").unwrap();
        main["output"][node]["value"]["public_ips"] = each(kind, &name, "floating_ip");
    }
}

/// In the cases, all the nodes share one data source of each type.
fn with_data_by_node(_: &str, main: &mut Value) {
    let Some(data) = main.get("data").and_then(Value::as_object).cloned() else { return };
    let sources =
        Vec::from_iter(data.keys().map(|kind| (kind, blocks(main, "data", kind).remove(0))));
    let nodes = Vec::from_iter(main["variable"].as_object().unwrap().keys().cloned());
    let point = |value: &mut Value, node: &str| {
        for (kind, (old, _)) in &sources {
            replace(value, &format!("data.{kind}.{old}."), &format!("data.{kind}.{node}."));
        }
    };
    for (kind, (_, arguments)) in &sources {
        let copy = |node: &String| {
            let mut block = json!({node: arguments});
            point(&mut block, node);
            block
        };
        main["data"][kind] = nodes.iter().map(copy).collect();
    }
    for list in main["resource"].as_object_mut().unwrap().values_mut() {
        for (block, node) in list.as_array_mut().unwrap().iter_mut().zip(&nodes) {
            point(block, node);
        }
    }
}

/// Names and arguments.
fn blocks(main: &Value, section: &str, kind: &str) -> Vec<(String, Value)> {
    let list = main[section][kind].as_array().into_iter().flatten();
    list.flat_map(|block| block.as_object().unwrap().clone()).collect()
}

fn replace(value: &mut Value, old: &str, new: &str) {
    *value = serde_json::from_str(&value.to_string().replace(old, new)).unwrap();
}

fn remove(value: &mut Value, keys: &[&str]) {
    if let Some(members) = value.as_object_mut() {
        members.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
