//! OpenStack, EGI's sites included.

use serde_json::{Map, Value, json};

use super::configuration::{each, sibling};
use super::{Cloud, Configuration, Machine};

const INSTANCE: &str = "openstack_compute_instance_v2";
const KEY_PAIR: &str = "openstack_compute_keypair_v2";
const FLOATING_IP: &str = "openstack_networking_floatingip_v2";
const ASSOCIATION: &str = "openstack_compute_floatingip_associate_v2";
/// The provider's other arguments read files, or change who logs in, how, or where the token goes.
const PROVIDER_INPUTS: [&str; 8] = [
    "auth_url",
    "region",
    "endpoint_type",
    "tenant_id",
    "tenant_name",
    "project_domain_id",
    "project_domain_name",
    "max_retries",
];

pub fn add(machine: &mut Machine<'_>, instances: u64, configuration: &mut Configuration) {
    let provider = provider(machine);
    configuration.provider(machine, Cloud::Nova, provider);

    let name = machine.name;
    let (network, uuid) = (machine.take("network_name"), machine.take("network_id"));
    let has_network = !(network.is_null() && uuid.is_null());
    let (image, volume) = boot_source(machine);
    let instance = json!({
        "name": machine.keyed(""),
        "for_each": machine.for_each(),
        "image_id": image,
        "block_device": volume,
        "flavor_id": machine.take("flavor_id"),
        "flavor_name": machine.take("flavor_name"),
        "key_pair": key_pair(machine, configuration),
        "security_groups": machine.take("security_groups"),
        "network": has_network.then(|| json!({"name": network, "uuid": uuid})),
        "config_drive": machine.flag("config_drive").then_some("true"),
        "user_data": machine.cloud_init("file"),
    });
    configuration.resource(INSTANCE, name, instance);
    let addresses = json!({
        "private_ips": each(INSTANCE, name, "access_ip_v4"),
        "public_ips": floating_ips(machine, instances, configuration),
    });
    configuration.output(name, addresses);
}

fn provider(machine: &mut Machine<'_>) -> Value {
    let mut provider = Map::from_iter([
        ("auth_url".to_owned(), machine.take_any(&["auth_url", "endpoint", "endpoint_cloud"])),
        ("tenant_id".to_owned(), machine.take("project_id")),
    ]);
    match machine.take("provider") {
        Value::Null => {}
        Value::Object(inputs) => provider.extend(inputs),
        _ => machine.refuse("`provider` must be a map of the provider's arguments"),
    }
    for key in provider.keys().filter(|key| !PROVIDER_INPUTS.contains(&key.as_str())) {
        let allowed = PROVIDER_INPUTS.join(", ");
        machine.refuse(format!(
            "`provider.{key}` is the operator's to set; a template may set only {allowed}"
        ));
    }
    if !provider.get("auth_url").is_some_and(Value::is_string) {
        machine.refuse("Terraform needs `auth_url`; give it as a property or an input");
    }
    provider.into()
}

/// The image itself, or else a volume that is made from it.
fn boot_source(machine: &mut Machine<'_>) -> (Value, Value) {
    let (image, size) = (machine.need("image_id"), machine.take("volume_size"));
    if size.is_null() {
        return (image, Value::Null);
    }
    let volume = json!({
        "uuid": image,
        "source_type": "image",
        "destination_type": "volume",
        "volume_size": size,
        "boot_index": 0,
        "delete_on_termination": !machine.flag("volume_persist"),
    });
    (Value::Null, volume)
}

fn key_pair(machine: &mut Machine<'_>, configuration: &mut Configuration) -> Value {
    let public_key = machine.take("public_key");
    if public_key.is_null() {
        return machine.take("key_name");
    }
    let key = format!("{}-key", machine.name);
    // Key pair names are global to the account, so the application's name is a prefix.
    let name = format!("{}-{key}", machine.application);
    configuration.resource(KEY_PAIR, &key, json!({"name": name, "public_key": public_key}));
    // A reference, so that the key pair is made first.
    format!("${{{KEY_PAIR}.{key}.name}}").into()
}

/// Adds the node's floating IPs, and returns an expression that lists them.
fn floating_ips(
    machine: &mut Machine<'_>,
    instances: u64,
    configuration: &mut Configuration,
) -> Option<String> {
    let (name, for_each) = (format!("{}-fip", machine.name), machine.for_each());
    let address = match (machine.take("floating_ip"), machine.take("floating_ip_pool")) {
        (Value::Null, Value::Null) => return None,
        (Value::Null, pool) => {
            configuration.resource(FLOATING_IP, &name, json!({"pool": pool, "for_each": for_each}));
            sibling(FLOATING_IP, &name, "address").into()
        }
        (address, _) => {
            if instances > 1 {
                machine.refuse("instances cannot share a `floating_ip`; use `floating_ip_pool`");
            }
            address
        }
    };
    let name = format!("{name}-assoc");
    let association = json!({
        "for_each": for_each,
        "floating_ip": address,
        "instance_id": sibling(INSTANCE, machine.name, "id"),
    });
    configuration.resource(ASSOCIATION, &name, association);
    Some(each(ASSOCIATION, &name, "floating_ip"))
}
