//! Google Compute Engine.

use serde_json::json;

use super::configuration::each;
use super::{Cloud, Configuration, Machine};

const INSTANCE: &str = "google_compute_instance";

pub fn add(machine: &mut Machine<'_>, configuration: &mut Configuration) {
    let provider = json!({"project": machine.need("project"), "region": machine.need("region")});
    configuration.provider(machine, Cloud::Gce, provider);

    let name = machine.name;
    let instance = json!({
        "name": machine.keyed(""),
        "for_each": machine.for_each(),
        "machine_type": machine.need("machine_type"),
        "zone": machine.need("zone"),
        "boot_disk": {"initialize_params": {"image": machine.need("image")}},
        "network_interface": {"network": machine.need("network"), "access_config": {}},
        "metadata": {
            "ssh-keys": machine.take("ssh-keys").as_str().map(|key| format!("ubuntu:{key}")),
            "user-data": machine.cloud_init("file"),
        },
    });
    configuration.resource(INSTANCE, name, instance);
    let addresses = json!({
        "private_ips": each(INSTANCE, name, "network_interface[0].network_ip"),
        "public_ips": each(INSTANCE, name, "network_interface[0].access_config[0].nat_ip"),
    });
    configuration.output(name, addresses);
}
