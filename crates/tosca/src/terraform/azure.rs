//! Microsoft Azure. The group, the network, the subnet and the security group must exist.

use serde_json::{Value, json};

use super::configuration::{each, sibling};
use super::machine::given;
use super::{Cloud, Configuration, Machine, PASSWORD};

const GROUP: &str = "azurerm_resource_group";
const NETWORK: &str = "azurerm_virtual_network";
const SUBNET: &str = "azurerm_subnet";
const SECURITY_GROUP: &str = "azurerm_network_security_group";
const INTERFACE: &str = "azurerm_network_interface";
const ASSOCIATION: &str = "azurerm_network_interface_security_group_association";
const PUBLIC_IP: &str = "azurerm_public_ip";

struct System {
    kind: &'static str,
    user: &'static str,
    publisher: &'static str,
    offer: &'static str,
    sku: &'static str,
}

const LINUX: System = System {
    kind: "azurerm_linux_virtual_machine",
    user: "ubuntu",
    publisher: "Canonical",
    offer: "UbuntuServer",
    sku: "18.04-LTS",
};
const WINDOWS: System = System {
    kind: "azurerm_windows_virtual_machine",
    user: "windows",
    publisher: "MicrosoftWindowsServer",
    offer: "WindowsServer",
    sku: "2016-Datacenter",
};

pub fn add(machine: &mut Machine<'_>, configuration: &mut Configuration) {
    if machine.flag("use_msi") {
        machine.refuse("the operator's credentials decide how to log in; remove `use_msi`");
    }
    configuration.provider(machine, Cloud::Azure, json!({"features": {}}));
    look_up_surroundings(machine, configuration);
    let interface = network_interface(machine, configuration);

    let (name, key) = (machine.name, machine.take("public_key"));
    let system = if key.is_null() { WINDOWS } else { LINUX };
    let user = machine.take_or("admin_username", system.user);
    let image = machine.take("source_image_id");
    let reference = image.is_null().then(|| {
        let sku = machine.take_or("image_sku", system.sku);
        json!({"publisher": system.publisher, "offer": system.offer, "sku": sku, "version": "latest"})
    });
    let instance = json!({
        "name": machine.keyed(""),
        "for_each": machine.for_each(),
        "location": found(GROUP, name, "location"),
        "resource_group_name": found(GROUP, name, "name"),
        "network_interface_ids": [sibling(INTERFACE, &interface, "id")],
        "size": machine.need("size"),
        "admin_username": user,
        "admin_ssh_key": (!key.is_null()).then(|| json!({"username": user, "public_key": key})),
        "admin_password": key.is_null().then(|| password(machine, configuration)),
        "os_disk": {"caching": "ReadWrite", "storage_account_type": "Standard_LRS"},
        "source_image_id": image,
        "source_image_reference": reference,
        "custom_data": machine.cloud_init("filebase64"),
    });
    configuration.resource(system.kind, name, instance);
    let addresses = each(INTERFACE, &interface, "private_ip_address");
    configuration.output(name, json!({"private_ips": addresses}));
}

/// The data sources are named after the node, since Azure's own names need not be identifiers.
fn look_up_surroundings(machine: &mut Machine<'_>, configuration: &mut Configuration) {
    let (name, group) = (machine.name, found(GROUP, machine.name, "name"));
    configuration.data(GROUP, name, json!({"name": machine.need("resource_group")}));
    for (kind, key) in [(NETWORK, "virtual_network"), (SECURITY_GROUP, "network_security_group")] {
        let arguments = json!({"name": machine.need(key), "resource_group_name": group});
        configuration.data(kind, name, arguments);
    }
    let subnet = json!({
        "name": machine.need("subnet"),
        "resource_group_name": group,
        "virtual_network_name": found(NETWORK, name, "name"),
    });
    configuration.data(SUBNET, name, subnet);
}

/// Adds the node's network interface, and returns that resource's name.
fn network_interface(machine: &mut Machine<'_>, configuration: &mut Configuration) -> String {
    let (node, for_each) = (machine.name, machine.for_each());
    let (group, location) = (found(GROUP, node, "name"), found(GROUP, node, "location"));
    let public_ip = machine.flag("public_ip").then(|| {
        let name = format!("{node}-ip");
        let address = json!({
            "name": machine.keyed("-ip"),
            "for_each": for_each,
            "location": location,
            "resource_group_name": group,
            "allocation_method": "Static",
        });
        configuration.resource(PUBLIC_IP, &name, address);
        sibling(PUBLIC_IP, &name, "id")
    });
    let name = format!("{node}-nic");
    let interface = json!({
        "name": machine.keyed("-nic"),
        "for_each": for_each,
        "location": location,
        "resource_group_name": group,
        "ip_configuration": {
            "name": machine.keyed("-nic-config"),
            "subnet_id": found(SUBNET, node, "id"),
            "private_ip_address_allocation": "Dynamic",
            "public_ip_address_id": public_ip,
        },
    });
    configuration.resource(INTERFACE, &name, interface);
    let association = json!({
        "for_each": for_each,
        "network_interface_id": sibling(INTERFACE, &name, "id"),
        "network_security_group_id": found(SECURITY_GROUP, node, "id"),
    });
    configuration.resource(ASSOCIATION, &format!("{node}-security-association"), association);
    name
}

/// Puts the admin password in a file that callers never see, and returns an expression to read it.
fn password(machine: &mut Machine<'_>, configuration: &mut Configuration) -> String {
    let file = format!("{}{PASSWORD}", machine.name);
    machine.take("admin_password");
    match given(machine.node, "admin_password") {
        Some(Value::String(password)) => configuration.private_file(&file, password.clone()),
        _ => machine.refuse("give `public_key` for Linux, or `admin_password` for Windows"),
    }
    format!("${{sensitive(file(\"${{path.module}}/{file}\"))}}")
}

fn found(kind: &str, node: &str, attribute: &str) -> String {
    format!("${{data.{kind}.{node}.{attribute}}}")
}
