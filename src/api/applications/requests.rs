//! Converts `ApplicationService`'s requests. Each conversion destructures its whole message, so
//! that a new field cannot be left unread.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use formats::bundle::MAX_UNITS;
use formats::directives::{StorageRequest, UnitPlacement};
use formats::names;
use juju::{DeployExtras, Exposure, Image, UnitRemoval};
use serde_json::{Map, Value};

use crate::api::fields::{InField, non_empty, wait_settings};
use crate::api::storage::storage_request;
use crate::api::{fields, sources};
use crate::deployment::{Source, SourceKind};
use crate::failure::Failure;
use crate::inventory::artifacts::Content;
use crate::inventory::workloads::SentResource;
use crate::proto;
use crate::proto::{charm_resource, file};
use crate::readiness::WaitSettings;
use crate::workflows::applications::{
    AddUnits, Address, BindEndpoints, DeployRequest, DestroyApplication, ExposeApplication,
    RefreshExtras, RefreshRequest, RemoveUnits, ResolveUnits, Scale, ScaleApplication,
    SetApplicationConfig, SetApplicationConstraints, UnexposeApplication,
};

type Addressed<T> = Result<(Address, T), Failure>;

pub fn address(controller: String, model: &str, application: String) -> Result<Address, Failure> {
    let model = model.parse().in_field("model")?;
    names::check_application(&application).in_field("application")?;
    Ok(Address { controller, model, application })
}

pub fn deploy(request: proto::DeployApplicationRequest) -> Addressed<DeployRequest> {
    let proto::DeployApplicationRequest {
        controller,
        model,
        application,
        source,
        base,
        units,
        config,
        constraints,
        placement,
        storage,
        resources,
        trust,
        bindings,
        attach_storage,
        force,
        wait,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    let request = DeployRequest {
        source: sources::source(source.unwrap_or_default())?,
        base: non_empty(base).map(|base| base.parse()).transpose().in_field("base")?,
        units: units.map(|units| unit_count("units", units)).transpose()?,
        config: options(config)?,
        constraints: constraints.parse().in_field("constraints")?,
        placement: places(&placement)?,
        storage: directives(storage),
        bindings,
        extras: DeployExtras { attach_storage, force },
        resources: sent_resources(resources)?,
        trust,
        wait: wait_settings(wait)?,
    };
    Ok((address, request))
}

pub fn refresh(request: proto::RefreshApplicationRequest) -> Addressed<RefreshRequest> {
    let proto::RefreshApplicationRequest {
        controller,
        model,
        application,
        source,
        channel,
        revision,
        config,
        resources,
        force_units,
        keep_charm,
        base,
        storage,
        trust,
        force,
        wait,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    let (source, channel) = (source.map(sources::source).transpose()?, non_empty(channel));
    if matches!(source, Some(Source { kind: SourceKind::Charmhub { .. }, .. })) {
        let problem = "a Charmhub charm is refreshed by `channel` and `revision`; leave it out";
        return Err(Failure::invalid_field("source.charmhub", problem));
    }
    if source.is_some() && (channel.is_some() || revision.is_some()) {
        return Err(Failure::invalid_field(
            "source",
            "a local charm has no `channel` or `revision`",
        ));
    }
    if keep_charm && (source.is_some() || channel.is_some() || revision.is_some()) {
        let problem = "it cannot go with `source`, `channel` or `revision`";
        return Err(Failure::invalid_field("keep_charm", problem));
    }
    if keep_charm && resources.is_empty() {
        return Err(Failure::invalid_field("resources", "with `keep_charm`, name at least one"));
    }
    let base = non_empty(base).map(|base| base.parse()).transpose().in_field("base")?;
    let extras = RefreshExtras { base, storage: directives(storage), trust, force };
    let (config, resources, wait) =
        (options(config)?, sent_resources(resources)?, wait_settings(wait)?);
    Ok((
        address,
        RefreshRequest {
            source,
            channel,
            revision,
            config,
            resources,
            force_units,
            keep_charm,
            extras,
            wait,
        },
    ))
}

pub fn configure(request: proto::SetApplicationConfigRequest) -> Addressed<SetApplicationConfig> {
    let proto::SetApplicationConfigRequest {
        controller,
        model,
        application,
        config,
        reset_keys,
        trust,
        wait,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    let (nulls, set): (Map<_, _>, Map<_, _>) =
        options(config)?.into_iter().partition(|(_, value)| value.is_null());
    let reset: BTreeSet<String> =
        reset_keys.into_iter().chain(nulls.into_iter().map(|(key, _)| key)).collect();
    if let Some(key) = reset.iter().find(|key| set.contains_key(*key)) {
        return Err(Failure::invalid_field("reset_keys", format!("{key:?} is also being set")));
    }
    if set.is_empty() && reset.is_empty() && trust.is_none() {
        return Err(Failure::invalid_field("config", "set it, `reset_keys` or `trust`"));
    }
    let reset = reset.into_iter().collect();
    Ok((address, SetApplicationConfig { set, reset, trust, wait: wait_settings(wait)? }))
}

pub fn scale(request: proto::ScaleApplicationRequest) -> Addressed<ScaleApplication> {
    let proto::ScaleApplicationRequest {
        controller,
        model,
        application,
        count,
        by,
        force,
        destroy_storage,
        wait,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    let count = match (count, by) {
        (Some(count), None) => Scale::To(unit_count("count", count)?),
        (None, Some(by)) => Scale::By { by },
        (None, None) => {
            return Err(Failure::invalid_field("count", "it must be set, or else `by`"));
        }
        (Some(_), Some(_)) => {
            return Err(Failure::invalid_field("by", "it cannot go with `count`; set one"));
        }
    };
    let removal = UnitRemoval { force, destroy_storage };
    Ok((address, ScaleApplication { count, removal, wait: wait_settings(wait)? }))
}

pub fn add_units(request: proto::AddUnitsRequest) -> Addressed<AddUnits> {
    let proto::AddUnitsRequest {
        controller,
        model,
        application,
        count,
        placement,
        wait,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    let count = unit_count("count", count.unwrap_or(placement.len().max(1) as u32))?;
    if count == 0 {
        return Err(Failure::invalid_field("count", "it must be more than zero"));
    }
    Ok((address, AddUnits { count, placement: places(&placement)?, wait: wait_settings(wait)? }))
}

pub fn remove_units(request: proto::RemoveUnitsRequest) -> Addressed<RemoveUnits> {
    let proto::RemoveUnitsRequest {
        controller,
        model,
        application,
        units,
        force,
        destroy_storage,
        wait,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    if units.is_empty() {
        return Err(Failure::invalid_field("units", "name at least one, as in db/2"));
    }
    let (units, removal) = (unit_names(units)?, UnitRemoval { force, destroy_storage });
    Ok((address, RemoveUnits { units, removal, wait: wait_settings(wait)? }))
}

pub fn expose(request: proto::ExposeApplicationRequest) -> Addressed<ExposeApplication> {
    let proto::ExposeApplicationRequest {
        controller,
        model,
        application,
        endpoints,
        cidrs,
        spaces,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    // Juju would read an empty name as all endpoints.
    if endpoints.iter().any(String::is_empty) {
        return Err(Failure::invalid_field("endpoints", "a name is empty"));
    }
    if let Some(text) = cidrs.iter().find(|text| !is_cidr(text)) {
        let problem = format!("\"{text:.100}\" is not a network; write one as in 10.0.0.0/24");
        return Err(Failure::invalid_field("cidrs", problem));
    }
    Ok((address, ExposeApplication(Exposure { endpoints, cidrs, spaces })))
}

pub fn unexpose(request: proto::UnexposeApplicationRequest) -> Addressed<UnexposeApplication> {
    let proto::UnexposeApplicationRequest { controller, model, application, endpoints, options: _ } =
        request;
    Ok((address(controller, &model, application)?, UnexposeApplication { endpoints }))
}

pub fn resolve(request: proto::ResolveUnitsRequest) -> Addressed<ResolveUnits> {
    let proto::ResolveUnitsRequest {
        controller,
        model,
        application,
        units,
        skip_hook,
        wait,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    Ok((address, ResolveUnits { units: unit_names(units)?, skip_hook, wait: wait_settings(wait)? }))
}

pub fn destroy(request: proto::DestroyApplicationRequest) -> Addressed<DestroyApplication> {
    let proto::DestroyApplicationRequest {
        controller,
        model,
        application,
        force,
        destroy_storage,
        wait,
        options: _,
    } = request;
    let address = address(controller, &model, application)?;
    let removal = UnitRemoval { force, destroy_storage };
    Ok((address, DestroyApplication { removal, skip_wait: wait_settings(wait)?.skip }))
}

fn options(config: Option<prost_types::Struct>) -> Result<Map<String, Value>, Failure> {
    let options = proto::from_struct(config.unwrap_or_default());
    let options = options.ok_or("a number must be finite").in_field("config")?;
    // Juju would grant trust for this key, which a caller relaying others' config does not intend.
    if options.contains_key("trust") {
        return Err(Failure::invalid_field("config", "`trust` is a field of its own"));
    }
    if let Some((key, _)) = options.iter().find(|(_, value)| value.is_array() || value.is_object())
    {
        let problem = format!("option {key:?} must be one value; write it as text");
        return Err(Failure::invalid_field("config", problem));
    }
    Ok(options)
}

pub fn attach(
    request: proto::AttachResourcesRequest,
) -> Addressed<(BTreeMap<String, SentResource>, WaitSettings)> {
    let proto::AttachResourcesRequest {
        controller,
        model,
        application,
        resources,
        wait,
        options: _,
    } = request;
    let resources = sent_resources(resources)?;
    if resources.is_empty() || resources.values().any(|it| matches!(it, SentResource::Revision(_)))
    {
        let problem = "give one or more files or images; for a revision, refresh with `keep_charm`";
        return Err(Failure::invalid_field("resources", problem));
    }
    Ok((address(controller, &model, application)?, (resources, wait_settings(wait)?)))
}

pub fn bind(request: proto::BindEndpointsRequest) -> Addressed<BindEndpoints> {
    let proto::BindEndpointsRequest {
        controller,
        model,
        application,
        bindings,
        force,
        wait,
        options: _,
    } = request;
    if bindings.is_empty() {
        return Err(Failure::invalid_field("bindings", "give at least one"));
    }
    Ok((
        address(controller, &model, application)?,
        BindEndpoints { bindings, force, wait: wait_settings(wait)? },
    ))
}

pub fn constrain(
    request: proto::SetApplicationConstraintsRequest,
) -> Addressed<SetApplicationConstraints> {
    let proto::SetApplicationConstraintsRequest {
        controller,
        model,
        application,
        constraints,
        options: _,
    } = request;
    let constraints = constraints.parse().in_field("constraints")?;
    Ok((address(controller, &model, application)?, SetApplicationConstraints { constraints }))
}

fn directives(
    storage: BTreeMap<String, proto::StorageDirective>,
) -> BTreeMap<String, StorageRequest> {
    storage.into_iter().map(|(name, directive)| (name, storage_request(directive))).collect()
}

fn sent_resources(
    resources: BTreeMap<String, proto::CharmResource>,
) -> Result<BTreeMap<String, SentResource>, Failure> {
    use charm_resource::Kind;
    let convert = |(name, proto::CharmResource { kind })| {
        let resource = match kind {
            Some(Kind::Revision(revision)) => SentResource::Revision(revision),
            Some(Kind::File(proto::File { content: Some(content) })) => {
                SentResource::File(match content {
                    file::Content::Data(bytes) => Content::Inline(bytes),
                    file::Content::Artifact(sha256) => {
                        Content::Artifact(fields::sha256("resources", &sha256)?)
                    }
                })
            }
            Some(Kind::Image(proto::OciImage { reference, user, password }))
                if !reference.is_empty() =>
            {
                SentResource::Image(Image { path: reference, username: user, password })
            }
            _ => {
                let problem =
                    format!("{name} needs a file's content, an image's reference or a revision");
                return Err(Failure::invalid_field("resources", problem));
            }
        };
        Ok((name, resource))
    };
    resources.into_iter().map(convert).collect()
}

fn places(placement: &[String]) -> Result<Vec<UnitPlacement>, Failure> {
    placement.iter().map(|place| place.parse().in_field("placement")).collect()
}

fn unit_count(field: &'static str, count: u32) -> Result<u32, Failure> {
    (count <= MAX_UNITS).then_some(count).ok_or(format!("the limit is {MAX_UNITS}")).in_field(field)
}

fn unit_names(units: Vec<String>) -> Result<Vec<String>, Failure> {
    units.iter().try_for_each(|unit| names::application_of(unit).map(drop)).in_field("units")?;
    Ok(units)
}

fn is_cidr(text: &str) -> bool {
    let (address, length) = text.split_once('/').unwrap_or_default();
    match (address.parse(), length.parse::<u8>()) {
        (Ok(IpAddr::V4(_)), Ok(length)) => length <= 32,
        (Ok(IpAddr::V6(_)), Ok(length)) => length <= 128,
        _ => false,
    }
}
