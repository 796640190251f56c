//! Looking charms up, in the model and in the store.

use formats::charm::Role;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Method::Plain;
use super::origin::{self, WireOrigin};
use super::store::{self, Reference};
use super::{Call, Facade, Socket, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Code, End, LocalCharm, Options, StorageKind, revision_in};

pub const FACADE: Facade = Facade {
    name: "Charms",
    socket: Socket::Model,
    versions: |series| match series {
        Series::V2_9 => &[2, 3, 4, 5],
        Series::V3_6 => &[5, 6, 7],
        Series::V4_0 => &[7],
    },
    methods: &[
        ("AddCharm", Plain(add)),
        ("CharmInfo", Plain(info)),
        ("GetDownloadInfos", Plain(download_infos)),
        ("ResolveCharms", Plain(resolve_all)),
    ],
};

/// From this version on, a charm supports bases in place of series.
const WITH_BASES: u32 = 7;

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResolveAll {
    resolve: Vec<Resolve>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Resolve {
    reference: String,
    charm_origin: WireOrigin,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Named {
    url: String,
    charm_origin: Option<WireOrigin>,
    series: String,
}

fn resolve_all(call: &Call) -> Result<Value> {
    let asked = call.params::<ResolveAll>()?.resolve;
    let results = asked.iter().map(|asked| wire::item(resolve(call, asked)));
    Ok(json!({"Results": Value::from_iter(results)}))
}

fn resolve(call: &Call, Resolve { reference, charm_origin: asked }: &Resolve) -> Result<Value> {
    let series = call.series();
    let mut reference = Reference::parse(reference)?;
    // An id asks what follows the installed charm, so the revision beside it pins nothing.
    let pinned = asked.revision.and_then(|revision| revision.try_into().ok());
    reference.revision = pinned.or(reference.revision).filter(|_| asked.id.is_empty());
    let found =
        reference.resolve(call, asked.channel()?, asked.base(series)?, asked.architecture());

    let bases = store::supported_bases(&found.base);
    let (key, supported) = match call.request.version {
        WITH_BASES.. => ("supported-bases", json!(bases)),
        _ => ("supported-series", bases.iter().map(origin::series_of).collect()),
    };
    let mut described = origin::describe_added(&found, reference.name, series);
    // Only an origin that came with an id leaves with one. 4.0 gives the hash all the same.
    if asked.id.is_empty() {
        described["id"] = "".into();
        if series < Series::V4_0 {
            described = origin::describe(&found, series);
        }
    }
    if call.controller().catalogue.files.lock().get(reference.name).is_some_and(|file| file.bundle)
    {
        described["type"] = "bundle".into();
    }
    Ok(json!({"url": found.url, "charm-origin": described, key: supported}))
}

fn download_infos(call: &Call) -> Result<Value> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Asked {
        entities: Vec<Value>,
    }

    // Unlike other bulk calls, this call fails as a whole.
    let results = call.params::<Asked>()?.entities.into_iter().map(|mut entity| {
        let name = Reference::parse(entity["charm-url"].as_str().unwrap_or_default())?.name;
        let file = call.controller().catalogue.files.lock().get(name).cloned();
        let file = file.ok_or_else(|| Error::new(format!("no file is published for {name}")))?;
        let mut origin = entity["charm-origin"].take();
        origin
            .as_object_mut()
            .ok_or_else(|| Error::not_valid("charm origin"))?
            .insert("hash".into(), file.sha256.into());
        Ok(json!({"url": file.url, "charm-origin": origin}))
    });
    Ok(json!({"results": results.collect::<Result<Vec<_>>>()?}))
}

fn add(call: &Call) -> Result<Value> {
    let (Named { url, charm_origin, series: series_name }, series) =
        (call.params()?, call.series());
    let reference = Reference::parse(&url)?;
    if reference.revision.is_none() {
        return Err(Error::new("charm URL must include a revision"));
    }
    let asked = charm_origin.unwrap_or_default();
    let base = match asked.base(series)? {
        Some(base) => base,
        None if series == Series::V2_9 && !series_name.is_empty() => origin::base_of(&series_name)?,
        None => return Err(Error::coded("bad request", "base required for Charmhub charms")),
    };
    let added = asked.of_charm(&url, base)?;
    let code = call.controller().catalogue.code(reference.name, &url);
    let is_new = call.model.read().charm(&url).is_err();
    call.model.update(|state| state.add_store_charm(&url, code));
    // 3.6 learns the id and the hash only from the download.
    let described = match series == Series::V3_6 && is_new && asked.id.is_empty() {
        true => origin::describe(&added, series),
        false => origin::describe_added(&added, reference.name, series),
    };
    Ok(json!({"charm-origin": described}))
}

fn info(call: &Call) -> Result<Value> {
    let Named { url, .. } = call.params()?;
    let code = call.model.read().charm(&url)?.clone();
    let mut described = match code.local() {
        Some(charm) => describe(charm),
        None => describe_placeholder(call, &code),
    };
    if call.model.read().downloading.contains(&url) {
        described["actions"] = json!({});
    }
    if call.series() >= Series::V4_0 {
        let implicit = End::implicit(code.name());
        described["meta"]["provides"][&implicit.name] = wire::charm_relation(&implicit);
    }
    described["revision"] = json!(revision_in(&url));
    described["url"] = url.into();
    Ok(described)
}

fn describe_placeholder(call: &Call, code: &Code) -> Value {
    let resources = call.controller().catalogue.resources_of(code.name()).into_iter().map(|name| {
        let resource = store::resource("", &name, None);
        let described = describe_resource(&name, &resource.kind, &resource.path);
        (name, described)
    });
    let meta = json!({
        "name": code.name(),
        "summary": "A placeholder",
        "description": "The sandbox runs no store charms.",
        "subordinate": store::is_subordinate(code),
        "resources": Value::from_iter(resources),
    });
    json!({"config": {}, "meta": wire::omit_empty(meta, &["resources"])})
}

fn describe_resource(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "path": path, "description": ""})
}

fn describe(charm: &LocalCharm) -> Value {
    let config = charm.declared.options.iter().map(|(name, option)| {
        let mut described =
            json!({"type": Options::type_name(option.kind), "description": option.description});
        if !option.default.is_null() {
            described["default"] = option.default.clone();
        }
        (name, wire::omit_empty(described, &["description"]))
    });
    let actions = charm.actions.iter().map(|(name, spec)| {
        (name, json!({"description": spec.schema["description"], "params": spec.schema}))
    });
    let bases = charm.declared.platforms.iter().map(|platform| {
        json!({
            "name": platform.base.name,
            "channel": format!("{}/stable", platform.base.channel),
            "architectures": platform.architectures,
        })
    });
    json!({
        "config": Value::from_iter(config),
        "meta": describe_metadata(charm),
        "actions": wire::omit_empty(json!({"specs": Value::from_iter(actions)}), &["specs"]),
        "manifest": wire::omit_empty(json!({"bases": Value::from_iter(bases)}), &["bases"]),
    })
}

fn describe_metadata(LocalCharm { declared, metadata, .. }: &LocalCharm) -> Value {
    let endpoints = |role: Role| -> Value {
        let ends = End::all_of(&declared.name, declared).filter(|end| end.endpoint.role == role);
        ends.map(|end| (end.name.clone(), wire::charm_relation(&end))).collect()
    };
    let resources = (metadata.resources.iter()).map(|(name, resource)| {
        (name, describe_resource(name, &resource.kind, &resource.filename))
    });
    let storage = metadata.storage.iter().map(|(name, store)| {
        let kind = if store.kind() == StorageKind::Block { "block" } else { "filesystem" };
        (name, json!({"name": name, "type": kind, "count-min": store.least_count()}))
    });
    let described = json!({
        "name": declared.name,
        "summary": metadata.summary,
        "description": metadata.description,
        "subordinate": declared.subordinate,
        "provides": endpoints(Role::Provider),
        "requires": endpoints(Role::Requirer),
        "peers": endpoints(Role::Peer),
        "resources": Value::from_iter(resources),
        "storage": Value::from_iter(storage),
    });
    wire::omit_empty(described, &["provides", "requires", "peers", "resources", "storage"])
}
