//! The two ways to create an application: from a charm that is in the model, and from the store.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::origin::{self, DEFAULT_ARCHITECTURE, WireBase, WireOrigin};
use super::store::{self, Reference};
use super::units::WirePlacement;
use super::{Call, wire};
use crate::formats::names::Base;
use crate::sandbox::Series;
use crate::sandbox::error::{Error, Result};
use crate::sandbox::model::{
    Application, Constraints, LocalCharm, Options, Resource, StorageDirective,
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
    /// Pending ids, by name.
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
    /// By name: a revision, or the name of what is to be uploaded.
    resources: BTreeMap<String, String>,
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
    (application.constraints, application.storage) = (asked.constraints, asked.storage);
    call.model.update(|state| {
        state.with_pending_resources(name, &asked.resources, |state, resources| {
            application.resources = resources;
            state.add_application(application, asked.num_units, &placements)
        })
    })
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
    } else if declared.subordinate && !asked.constraints.is_empty() {
        Err(Error::new("subordinate application must be deployed without constraints"))
    } else if declared.needs_kubernetes && !call.model.cloud.is_kubernetes() && !asked.force {
        Err(Error::not_supported(format!("Kubernetes charm {name:?} in a machine model")))
    } else if !metadata.resources.keys().eq(asked.resources.keys()) {
        Err(Error::new("not all pending resources for charm provided"))
    } else if let Some(store) = asked.storage.keys().find(|it| !metadata.storage.contains(*it)) {
        Err(Error::new(format!("charm {name:?} has no store called {store:?}")))
    } else {
        Ok(())
    }
}

pub fn from_repository(call: &Call) -> Result<Value> {
    if call.series() == Series::V2_9 {
        return Err(call.request.unknown_method());
    }
    let results = call.params::<FromRepositoryAll>()?.args.into_iter().map(|asked| {
        deploy_placeholder(call, asked).unwrap_or_else(|error| {
            json!({
                "Errors": [error],
                "Info": {"architecture": "", "channel": "", "name": "", "revision": 0},
                "PendingResourceUploads": null,
            })
        })
    });
    Ok(json!({"Results": Value::from_iter(results)}))
}

fn deploy_placeholder(call: &Call, asked: FromRepository) -> Result<Value> {
    let series = call.series();
    let mut charm = Reference::parse(&asked.charm_name)?;
    charm.revision = asked.revision.or(charm.revision);
    let placements = WirePlacement::parse_all(call, &asked.placement)?;
    let name = if asked.application_name.is_empty() { charm.name } else { &asked.application_name };
    let channel = store::normalise_channel(&asked.channel)?;
    let origin =
        charm.resolve(channel, asked.base.or_series("", series)?, DEFAULT_ARCHITECTURE, series);

    let resources =
        asked.resources.iter().map(|(resource, given)| invent_resource(name, resource, given));
    let resources: BTreeMap<_, _> = resources.map(|it| (it.name.clone(), it)).collect();
    let uploads = resources.values().filter(|resource| resource.revision.is_none());
    let uploads = uploads.map(|it| json!({"Name": it.name, "Filename": it.path, "Type": it.kind}));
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

    let (code, url) = (charm.code(), origin.url.clone());
    let mut options =
        Options::default().changed(&code, name, &asked.config_yaml, BTreeMap::new())?;
    options.trust |= asked.trust;
    let mut application = Application::new(name, code.clone(), origin, options);
    (application.constraints, application.storage) = (asked.cons, asked.storage);
    application.resources = resources;
    // Juju drops the units that were asked for a subordinate, and says nothing.
    let units = if store::is_subordinate(charm.name) { 0 } else { asked.num_units.unwrap_or(1) };
    if !asked.dry_run {
        call.model.update(|state| {
            state.charms.insert(url, code);
            state.add_application(application, units, &placements)
        })?;
    }
    Ok(result)
}

/// A placeholder has whatever resources it is given, and only the name hints at the type.
fn invent_resource(application: &str, name: &str, given: &str) -> Resource {
    let revision = given.parse().ok();
    Resource {
        name: name.to_owned(),
        application: application.to_owned(),
        kind: if name.ends_with("image") { "oci-image" } else { "file" }.to_owned(),
        path: if revision.is_some() { "" } else { given }.to_owned(),
        revision,
        upload: None,
    }
}
