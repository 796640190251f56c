//! Oracle Cloud Infrastructure.

use serde_json::json;

use super::configuration::each;
use super::{Cloud, Configuration, Machine};

const INSTANCE: &str = "oci_core_instance";

pub fn add(machine: &mut Machine<'_>, configuration: &mut Configuration) {
    let provider = json!({"region": machine.need("region")});
    configuration.provider(machine, Cloud::Oci, provider);

    let (name, security_group) = (machine.name, machine.take("network_security_group"));
    let instance = json!({
        "display_name": machine.keyed(""),
        "for_each": machine.for_each(),
        "availability_domain": machine.need("availability_domain"),
        "compartment_id": machine.need("compartment_id"),
        "shape": machine.need("shape"),
        "create_vnic_details": {
            "display_name": format!("{name}-vnic"),
            "subnet_id": machine.need("subnet_id"),
            "nsg_ids": (!security_group.is_null()).then_some([security_group]),
        },
        "source_details": {"source_type": "image", "source_id": machine.need("source_id")},
        "metadata": {
            "ssh_authorized_keys": machine.take("ssh_keys"),
            "user_data": machine.cloud_init("filebase64"),
        },
    });
    configuration.resource(INSTANCE, name, instance);
    let addresses = json!({
        "private_ips": each(INSTANCE, name, "private_ip"),
        "public_ips": each(INSTANCE, name, "public_ip"),
    });
    configuration.output(name, addresses);
}
