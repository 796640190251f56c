//! Writes a workload as a bundle again.

use formats::bundle::{CharmhubCharm, Host, Machine, Placement, Provisions};
use formats::yaml;
use serde_json::{Map, Value, json};

use super::{Application, Charm, Workload};
use crate::failure::{Failure, Reason};

impl Workload {
    pub fn to_bundle(&self) -> Result<String, Failure> {
        let relations = self.relations.iter().map(|ends| ends.each_ref().map(ToString::to_string));
        let bundle = stated(json!({
            "bundle": self.needs_kubernetes.then_some("kubernetes"),
            "applications": each(&self.applications, |it| application(it, self.needs_kubernetes)),
            "machines": each(&self.machines, machine),
            "saas": each(&self.saas, |url| json!({"url": url.to_string()})),
            "relations": Vec::from_iter(relations),
        }));
        yaml::write(&bundle).map_err(|error| Reason::Internal.because(error))
    }
}

fn application(application: &Application, is_on_kubernetes: bool) -> Value {
    let Application { charm, base, units, options, trust, resources, provisions } = application;
    let Provisions {
        constraints,
        placement,
        storage,
        devices,
        bindings,
        exposure,
        annotations,
        offers,
    } = provisions;
    let (charm, channel, revision) = match charm {
        Charm::Local { artifact, .. } => (format!("./{artifact}"), &None, &None),
        Charm::Charmhub(CharmhubCharm { name, channel, revision }) => {
            (name.clone(), channel, revision)
        }
        Charm::InModel { url } => (url.clone(), &None, &None),
    };
    stated(json!({
        "charm": charm,
        "channel": channel,
        "revision": revision,
        "base": base.as_ref().map(ToString::to_string),
        (if is_on_kubernetes { "scale" } else { "num_units" }): units,
        "to": Vec::from_iter(placement.iter().map(place)),
        "options": options,
        "trust": trust.then_some(true),
        "resources": resources.in_bundle(),
        "constraints": constraints.to_string(),
        "storage": each(storage, |it| it.to_string().into()),
        "devices": each(devices, |it| it.to_string().into()),
        "bindings": bindings,
        "exposed-endpoints": each(exposure, |it| stated(json!({"expose-to-cidrs": it.cidrs, "expose-to-spaces": it.spaces}))),
        "annotations": annotations,
        "offers": each(offers, |it| stated(json!({"endpoints": it.endpoints, "acl": it.acl}))),
    }))
}

fn machine(Machine { base, constraints, annotations }: &Machine) -> Value {
    let base = base.as_ref().map(ToString::to_string);
    stated(
        json!({"base": base, "constraints": constraints.to_string(), "annotations": annotations}),
    )
}

fn place(Placement { container, host }: &Placement) -> String {
    let container = container.as_ref().map(|kind| format!("{kind}:")).unwrap_or_default();
    match host {
        Host::New => format!("{container}new"),
        Host::Machine(key) => format!("{container}{key}"),
        Host::Unit { application, index } => format!("{container}{application}/{index}"),
    }
}

fn each<'a, T: 'a>(
    all: impl IntoIterator<Item = (&'a String, &'a T)>,
    write: impl Fn(&T) -> Value,
) -> Map<String, Value> {
    all.into_iter().map(|(name, it)| (name.clone(), write(it))).collect()
}

/// Leaves out the keys that say nothing.
fn stated(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| ![json!(null), json!(""), json!([]), json!({})].contains(value));
    }
    object
}
