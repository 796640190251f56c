//! Where machines are, and their host keys.

use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, wire};
use crate::error::Result;
use crate::model::Machine;
use crate::{Series, ssh};

pub const FACADE: Facade = Facade {
    name: "SSHClient",
    socket: Socket::Model,
    versions: |series| if series == Series::V4_0 { &[4, 5] } else { &[4] },
    methods: &[("AllAddresses", Plain(addresses)), ("PublicKeys", Plain(public_keys))],
};

fn addresses(call: &Call) -> Result<Value> {
    for_each_machine(call, |machine| json!({"addresses": wire::addresses_of(machine)}))
}

/// An enrolled host has keys of its own, which no agent reports here.
fn public_keys(call: &Call) -> Result<Value> {
    let key = ssh::host_key(&call.controller().host).public_key().to_openssh().ok();
    for_each_machine(call, |machine| {
        let keys = Vec::from_iter(
            key.iter().filter(|_| machine.has_started() && machine.manual.is_none()),
        );
        wire::omit_empty(json!({"public-keys": keys}), &["public-keys"])
    })
}

fn for_each_machine(call: &Call, describe: impl Fn(&Machine) -> Value) -> Result<Value> {
    wire::for_each_tag(call, |tag| {
        Ok(describe(call.model.read().machine(wire::untag_machine(tag)?)?))
    })
}
