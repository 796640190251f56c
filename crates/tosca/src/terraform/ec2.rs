//! Amazon EC2, and clouds that speak its API. Arguments that we do not know are passed on.

use serde_json::{Map, Value, json};

use super::configuration::each;
use super::{Cloud, Configuration, Machine, text};

const INSTANCE: &str = "aws_instance";
/// Arguments that a template may not set, each with the property to use instead.
const TAKEN: [(&str, &str); 3] =
    [("user_data", "context"), ("user_data_base64", "context"), ("region", "region_name")];

pub fn add(machine: &mut Machine<'_>, configuration: &mut Configuration) {
    let endpoint = machine.take_any(&["endpoint", "endpoint_cloud"]);
    let provider = json!({
        "region": machine.need("region_name"),
        "endpoints": (!endpoint.is_null()).then(|| json!({"ec2": endpoint})),
    });
    configuration.provider(machine, Cloud::Ec2, provider);

    machine.take("interface_cloud");
    for (key, instead) in TAKEN {
        if !machine.take(key).is_null() {
            machine.refuse(format!("`{key}` cannot be set; use `{instead}`"));
        }
    }
    let own = [
        ("ami", machine.take_any(&["image_id", "ami"])),
        (
            "vpc_security_group_ids",
            machine.take_any(&["security_group_ids", "vpc_security_group_ids"]),
        ),
        ("tags", tags(machine).into()),
        ("user_data", machine.cloud_init("file").into()),
        ("instance_initiated_shutdown_behavior", "terminate".into()),
        ("for_each", machine.for_each().into()),
    ];
    let mut instance = machine.take_rest();
    instance.extend(own.map(|(key, value)| (key.to_owned(), value)));

    let name = machine.name;
    configuration.resource(INSTANCE, name, instance.into());
    let addresses = json!({
        "private_ips": each(INSTANCE, name, "private_ip"),
        "public_ips": each(INSTANCE, name, "public_ip"),
    });
    configuration.output(name, addresses);
}

fn tags(machine: &mut Machine<'_>) -> Map<String, Value> {
    let mut tags = match machine.take("tags") {
        Value::Object(tags) => tags,
        Value::Null => Map::new(),
        _ => {
            machine.refuse("`tags` must be a map");
            Map::new()
        }
    };
    let name = match tags.get("Name") {
        Some(Value::String(name)) => text::keyed(name),
        Some(Value::Number(name)) => text::keyed(&name.to_string()),
        _ => machine.keyed(""),
    };
    tags.insert("Name".to_owned(), name.into());
    tags
}
