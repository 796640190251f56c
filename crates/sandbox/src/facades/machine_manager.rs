//! Adding and removing machines, from the cloud and by hand.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::origin::WireBase;
use super::units::{self, WirePlacement};
use super::{Call, Facade, Socket, model_config, wire};
use crate::error::{Error, Result};
use crate::model::{Constraints, Machine, MachineId, ManualHost, Placement, State};
use crate::{Series, agent};

pub const FACADE: Facade = Facade {
    name: "MachineManager",
    socket: Socket::MachineModel,
    versions: |series| match series {
        Series::V2_9 => &[2, 3, 4, 5, 6, 7, 8, 9],
        Series::V3_6 => &[9, 10],
        Series::V4_0 => &[11],
    },
    methods: &[
        ("AddMachines", Plain(add_all)),
        ("DestroyMachineWithParams", Plain(destroy)),
        ("ProvisioningScript", Plain(provisioning_script)),
    ],
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct AddAll {
    params: Vec<Add>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Add {
    base: WireBase,
    series: String,
    constraints: Constraints,
    jobs: Vec<String>,
    placement: Option<WirePlacement>,
    container_type: String,
    parent_id: String,
    instance_id: String,
    nonce: String,
    hardware_characteristics: Constraints,
    addresses: Vec<Address>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Script {
    machine_id: String,
    nonce: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Destroy {
    machine_tags: Vec<String>,
    dry_run: bool,
    force: bool,
    max_wait: Option<u64>,
}

fn add_all(call: &Call) -> Result<Value> {
    let machines =
        call.params::<AddAll>()?.params.into_iter().map(|asked| match add(call, asked) {
            Ok(id) => json!({"machine": id.to_string()}),
            Err(error) => json!({"machine": "", "error": error}),
        });
    Ok(json!({"machines": Value::from_iter(machines)}))
}

impl Add {
    fn placement(&self, call: &Call) -> Result<Placement> {
        match (self.container_type.as_str(), &self.placement) {
            ("", _) if !self.parent_id.is_empty() => {
                Err(Error::new("parent machine specified without container type"))
            }
            ("", None) => Ok(Placement::NewMachine),
            ("", Some(placement)) => placement.parse(call),
            (kind, None) => units::container(call, kind, &self.parent_id),
            (_, Some(_)) => Err(Error::new("container type and placement are mutually exclusive")),
        }
    }
}

fn add(call: &Call, asked: Add) -> Result<MachineId> {
    let placement = asked.placement(call)?;
    if matches!(placement, Placement::Machine(_)) {
        return Err(Error::new("invalid model name \"#\""));
    } else if asked.jobs.is_empty() && call.series() < Series::V4_0 {
        return Err(Error::new("cannot add a new machine: no jobs specified"));
    }
    let base = asked.base.or_series(&asked.series, call.series())?;
    let base = base.unwrap_or_else(|| model_config::default_base(&call.model));
    let mut machine = Machine::new(base, asked.constraints);
    machine.manual = match (asked.instance_id.is_empty(), asked.nonce.is_empty()) {
        _ if matches!(placement, Placement::NewContainer(..)) => None,
        (true, true) => None,
        (true, false) => return Err(Error::new("cannot specify a nonce without an instance id")),
        (false, true) => {
            return Err(Error::new("cannot add a machine with an instance id and no nonce"));
        }
        (false, false) => Some(ManualHost {
            instance_id: asked.instance_id,
            nonce: asked.nonce,
            hardware: asked.hardware_characteristics,
            addresses: asked.addresses.into_iter().map(|address| address.value).collect(),
        }),
    };
    call.model.update(|state| state.add_machine(machine, placement))
}

fn provisioning_script(call: &Call) -> Result<Value> {
    let Script { machine_id, nonce } = call.params()?;
    let id = machine_id.parse()?;
    let has_architecture = (call.model.read().machine(id)?.manual.as_ref())
        .is_some_and(|host| host.hardware.architecture().is_some());
    if !has_architecture {
        return Err(Error::new(format!("arch is not set for \"machine-{id}\"")));
    }
    let script = agent::provisioning_script(&call.controller().host, &call.model, id, &nonce);
    Ok(json!({"script": script.map_err(|error| Error::new(error.to_string()))?}))
}

fn destroy(call: &Call) -> Result<Value> {
    let Destroy { machine_tags, dry_run, force, max_wait } = call.params()?;
    let force_at = call.force_at(&call.model, force, max_wait);
    Ok(wire::results(machine_tags, |tag| {
        let id = wire::untag_machine(&tag)?;
        call.model
            .update(|state| {
                state.machine(id)?;
                if !dry_run {
                    if !force {
                        state.check_machine_is_vacant(id)?;
                    }
                    state
                        .machines
                        .entry(id)
                        .and_modify(|machine| machine.lifecycle.destroy(force_at));
                }
                Ok(losses(state, id))
            })
            .map_err(|error| call.uncoded_on_4_0(error))
    }))
}

/// Describes what is removed along with a machine.
fn losses(state: &State, id: MachineId) -> Value {
    let containers = state.containers_on(id).map(|(container, _)| losses(state, *container));
    let info = json!({
        "machine-id": id.to_string(),
        "destroyed-units": wire::unit_entities(state.occupants(id)),
        "destroyed-containers": Value::from_iter(containers),
    });
    json!({"info": wire::omit_empty(info, &["destroyed-units", "destroyed-containers"])})
}
