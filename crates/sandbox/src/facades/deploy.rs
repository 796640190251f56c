//! The two ways to create an application: from a charm that is in the model, and from the store.

use std::collections::BTreeMap;

use formats::names::Base;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::channel::Channel;
use super::origin::{self, DEFAULT_ARCHITECTURE, WireBase, WireOrigin};
use super::store::{self, Reference};
use super::units::WirePlacement;
use super::{Call, constraints, model_config, network, storage, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{
    Application, Bindings, Code, Constraints, LocalCharm, Options, Placement, Resource, Spaces,
    State, StorageDirective,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeployAll {
    applications: Vec<Deploy>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Deploy {
    application: String,
    charm_url: String,
    charm_origin: Option<WireOrigin>,
    series: String,
    num_units: usize,
    config: BTreeMap<String, String>,
    config_yaml: String,
    constraints: Constraints,
    placement: Vec<WirePlacement>,
    storage: BTreeMap<String, StorageDirective>,
    attach_storage: Vec<String>,
    devices: BTreeMap<String, IgnoredAny>,
    endpoint_bindings: Spaces,
    /// Pending resource ids, by resource name.
    resources: BTreeMap<String, String>,
    force: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FromRepositoryAll {
    args: Vec<FromRepository>,
}

/// Juju mixes two styles of key here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct FromRepository {
    charm_name: String,
    application_name: String,
    config_yaml: String,
    trust: bool,
    dry_run: bool,
    cons: Constraints,
    placement: Vec<WirePlacement>,
    storage: BTreeMap<String, StorageDirective>,
    attach_storage: Vec<String>,
    /// By name: a revision, or the name of what is to be uploaded.
    resources: BTreeMap<String, String>,
    #[serde(rename = "endpoint-bindings")]
    endpoint_bindings: Spaces,
    base: WireBase,
    channel: String,
    revision: Option<u32>,
    #[serde(rename = "num-units")]
    num_units: Option<usize>,
}

pub fn from_model(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<DeployAll>()?.applications, |asked| {
        deploy(call, asked).map(|()| json!({}))
    }))
}

fn deploy(call: &Call, mut asked: Deploy) -> Result<()> {
    let series = call.series();
    let given = WireOrigin::required(asked.charm_origin.take(), series)?;
    let named = WireBase::default().or_series(&asked.series, series)?;
    let base = named.or(given.base(series)?).ok_or_else(origin::missing_base)?;
    let placements = WirePlacement::parse_all(call, &asked.placement)?;
    let code = call.model.read().charm(&asked.charm_url)?.clone();
    if let Some(charm) = code.local() {
        check_base(charm, &base)?;
        check_fit(call, charm, &asked)?;
    }

    let name = &asked.application;
    let options = Options::default().changed(&code, name, &asked.config_yaml, asked.config)?;
    let mut application =
        Application::new(name, code, given.of_charm(&asked.charm_url, base)?, options);
    application.constraints = constraints::at_deployment(&application.code, asked.constraints)?;
    application.bindings =
        network::bind(call, Bindings::default(), asked.endpoint_bindings, &application.code)?;
    application.storage = asked.storage;
    application.inherited_storage =
        asked.attach_storage.iter().map(|tag| storage::untag(tag)).collect::<Result<_>>()?;
    application.storage_defaults = call.model.storage_defaults();
    call.model.update(|state| {
        check_name_is_free(call, state, name)?;
        state.with_pending_resources(name, &asked.resources, |state, resources| {
            application.resources = resources;
            state.add_application(application, asked.num_units, &placements)
        })
    })
}

fn check_name_is_free(call: &Call, state: &State, name: &str) -> Result<()> {
    if !state.applications.contains_key(name) {
        return Ok(());
    }
    let error =
        Error::already_exists("application").context(format!("cannot add application {name:?}"));
    Err(call.uncoded_on_4_0(error))
}

/// Juju leaves the version to the client, and checks the operating system alone.
pub fn check_base(LocalCharm { declared, .. }: &LocalCharm, base: &Base) -> Result<()> {
    let mut systems = declared.platforms.iter().map(|platform| &platform.base.name);
    if !declared.platforms.is_empty() && !systems.any(|system| *system == base.name) {
        return Err(Error::not_supported(format!("base {base} for charm {:?}", declared.name)));
    }
    Ok(())
}

fn check_fit(call: &Call, charm: &LocalCharm, asked: &Deploy) -> Result<()> {
    let LocalCharm { declared, metadata, .. } = charm;
    let name = &declared.name;
    if declared.subordinate && asked.num_units != 0 {
        Err(Error::new("subordinate application must be deployed without units"))
    } else if declared.needs_kubernetes && !call.model.cloud.is_kubernetes() && !asked.force {
        Err(Error::not_supported(format!("Kubernetes charm {name:?} in a machine model")))
    } else if !metadata.resources.keys().eq(asked.resources.keys()) {
        Err(Error::new("not all pending resources for charm provided"))
    } else if let Some(store) =
        asked.storage.keys().find(|store| !metadata.storage.contains_key(*store))
    {
        Err(Error::new(format!("charm {name:?} has no store called {store:?}")))
    } else if let Some(device) =
        asked.devices.keys().find(|device| !metadata.devices.contains(*device))
    {
        Err(Error::new(format!("charm {name:?} has no device called {device:?}")))
    } else {
        Ok(())
    }
}

pub fn from_repository(call: &Call) -> Result<Value> {
    if call.series() == Series::V2_9 {
        return Err(call.request.unknown_method());
    }
    let results = call.params::<FromRepositoryAll>()?.args.into_iter().map(|asked| {
        deploy_from_store(call, asked).unwrap_or_else(|error| {
            json!({
                "Errors": [error],
                "Info": {"architecture": "", "channel": "", "name": "", "revision": 0},
                "PendingResourceUploads": null,
            })
        })
    });
    Ok(json!({"Results": Value::from_iter(results)}))
}

fn deploy_from_store(call: &Call, asked: FromRepository) -> Result<Value> {
    let series = call.series();
    let mut charm = Reference::parse(&asked.charm_name)?;
    charm.revision = asked.revision.or(charm.revision);
    let placements = WirePlacement::parse_all(call, &asked.placement)?;
    let name = if asked.application_name.is_empty() { charm.name } else { &asked.application_name };
    let channel = Channel::parse(&asked.channel)?;
    let base = asked.base.or_series("", series)?.or(base_of_placement(call, &placements)?);
    let base = base.unwrap_or_else(|| model_config::default_base(&call.model));
    let architecture = asked.cons.architecture().unwrap_or(DEFAULT_ARCHITECTURE);
    let origin = charm.resolve(call, channel, Some(base), architecture);

    let code = call.controller().catalogue.code(charm.name, &origin.url);
    let resources = resources_for(call, &code, name, &asked.resources);
    let uploads = resources.values().filter(|resource| resource.revision.is_none()).map(
        |resource| json!({"Name": resource.name, "Filename": asked.resources.get(&resource.name), "Type": resource.kind}),
    );
    let result = json!({
        "Errors": null,
        "Info": {
            "architecture": origin.architecture,
            "base": origin.base,
            "channel": origin.channel,
            "name": name,
            "revision": origin.revision(),
        },
        "PendingResourceUploads": wire::null_if_empty(uploads.collect()),
    });

    let url = origin.url.clone();
    let mut options =
        Options::default().changed(&code, name, &asked.config_yaml, BTreeMap::new())?;
    options.trust |= asked.trust;
    let mut application = Application::new(name, code.clone(), origin, options);
    application.constraints = constraints::at_deployment(&code, asked.cons)?;
    application.bindings =
        network::bind(call, Bindings::default(), asked.endpoint_bindings, &code)?;
    (application.storage, application.resources) = (asked.storage, resources);
    application.inherited_storage = asked.attach_storage;
    application.storage_defaults = call.model.storage_defaults();
    // Juju drops the units that were asked for a subordinate, and says nothing.
    let units = if store::is_subordinate(&code) { 0 } else { asked.num_units.unwrap_or(1) };
    if !asked.dry_run {
        call.model.update(|state| {
            check_name_is_free(call, state, name)?;
            state.add_store_charm(&url, code);
            state.add_application(application, units, &placements)
        })?;
        call.controller().catalogue.declare_resources(charm.name, asked.resources.into_keys());
    }
    Ok(result)
}

/// Juju reads the platform from each named machine's hardware, which only an instance has.
fn base_of_placement(call: &Call, placements: &[Placement]) -> Result<Option<Base>> {
    let (state, mut base) = (call.model.read(), None);
    for placement in placements {
        let Placement::Machine(id) = *placement else { continue };
        let machine =
            state.machine(id).map_err(|error| error.context("verifying machine for placement"))?;
        if machine.instance_id(id).is_none() {
            let message = format!("machine \"{id}\" not started, please retry when started");
            return Err(Error::new(message));
        }
        base = Some(machine.base.clone());
    }
    Ok(base)
}

/// A placeholder charm gets the resources that are given, and the latest revision of its other
/// known resources.
fn resources_for(
    call: &Call,
    code: &Code,
    application: &str,
    given: &BTreeMap<String, String>,
) -> BTreeMap<String, Resource> {
    if let Some(charm) = code.local() {
        let declared = charm.metadata.resources.iter().map(|(name, spec)| {
            let revision =
                given.get(name).map_or(Some(store::LATEST_RESOURCE), |text| text.parse().ok());
            (name.clone(), Resource::new(application, name, &spec.kind, &spec.filename, revision))
        });
        return declared.collect();
    }
    let known = call.controller().catalogue.resources_of(code.name());
    let latest = known.iter().map(|name| (name, Some(store::LATEST_RESOURCE)));
    let all = latest.chain(given.iter().map(|(name, wanted)| (name, wanted.parse().ok())));
    all.map(|(name, revision)| (name.clone(), store::resource(application, name, revision)))
        .collect()
}
