//! Storage instances, as the Storage facade, status and the replies to removals show them.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Method::Plain;
use super::{Call, Facade, Socket, storage_pools, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{State, Storage, StorageDirective, StorageKind};

pub const FACADE: Facade = Facade {
    name: "Storage",
    socket: Socket::Model,
    versions: |series| if series == Series::V2_9 { &[3, 4, 5, 6] } else { &[6, 7] },
    methods: &[
        ("AddToUnit", Plain(add)),
        ("Attach", Plain(attach)),
        ("CreatePool", Plain(storage_pools::create)),
        ("DetachStorage", Plain(detach)),
        ("ListFilesystems", Plain(|call| list_part(call, "filesystems"))),
        ("ListPools", Plain(storage_pools::list)),
        ("ListStorageDetails", Plain(list)),
        ("ListVolumes", Plain(|call| list_part(call, "volumes"))),
        ("Remove", Plain(remove)),
        ("RemovePool", Plain(storage_pools::remove)),
        ("UpdatePool", Plain(storage_pools::update)),
    ],
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filters {
    filters: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Removals {
    storage: Vec<Removal>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Removal {
    tag: String,
    destroy_storage: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Additions {
    storages: Vec<Addition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Addition {
    unit: String,
    name: String,
    storage: StorageDirective,
}

/// To detach, the list is wrapped once more.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ids<T: Default> {
    ids: T,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Attachment {
    storage_tag: String,
    unit_tag: String,
}

fn add(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<Additions>()?.storages, |Addition { unit, name, storage }| {
        let unit = wire::untag_unit(&unit)?;
        let added = call.model.update(|state| state.add_to_unit(&unit, &name, &storage))?;
        Ok(json!({"result": {"storage-tags": Value::from_iter(added.iter().map(tag))}}))
    }))
}

fn attach(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<Ids<Vec<Attachment>>>()?.ids, |asked| {
        let (id, unit) = (untag(&asked.storage_tag)?, wire::untag_unit(&asked.unit_tag)?);
        call.model.update(|state| {
            state.unit(&unit).map(drop).and_then(|()| state.stores.attach(&id, &unit))
        })?;
        Ok(json!({}))
    }))
}

fn detach(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<Ids<Ids<Vec<Attachment>>>>()?.ids.ids, |asked| {
        call.model.update(|state| {
            let storage = state.stores.find(&untag(&asked.storage_tag)?)?;
            storage.is_detaching = storage.owner().is_some();
            Ok(json!({}))
        })
    }))
}

pub fn untag(tag: &str) -> Result<String> {
    let parts = wire::untag("storage", tag)?.rsplit_once('-');
    parts
        .map(|(store, number)| format!("{store}/{number}"))
        .ok_or_else(|| Error::not_valid(format!("tag {tag:?}")))
}

fn list_part(call: &Call, part: &str) -> Result<Value> {
    let mut all = json!({});
    add_to_status(&mut all, &call.model.read(), call.series());
    Ok(wire::results(call.params::<Filters>()?.filters, |_| {
        Ok(wire::omit_empty(json!({"result": all[part]}), &["result"]))
    }))
}

/// A filter has no fields, and each one gets the whole list.
fn list(call: &Call) -> Result<Value> {
    let Filters { filters } = call.params()?;
    if filters.is_empty() && call.series() >= Series::V4_0 {
        return Err(Error::coded("not valid", "at least one filter is required"));
    }
    let state = call.model.read();
    let all: Value = state.stores.all().map(|storage| instance(&state, storage)).collect();
    let results =
        wire::results(filters, |_| Ok(wire::omit_empty(json!({"result": all}), &["result"])));
    Ok(wire::omit_empty(results, &["results"]))
}

fn remove(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<Removals>()?.storage, |asked| {
        call.model.update(|state| {
            let found = state.stores.all().find(|storage| tag(storage) == asked.tag);
            let found = found.ok_or_else(|| Error::not_found(&asked.tag))?;
            if found.owner().is_some() {
                return Err(Error::not_supported("removing attached storage in the sandbox"));
            }
            state.stores.remove(found.number, asked.destroy_storage);
            Ok(json!({}))
        })
    }))
}

pub fn add_to_status(status: &mut Value, state: &State, series: Series) {
    let all = || state.stores.all();
    let lists: [(&str, Vec<Value>); 3] = [
        ("storage", all().map(|storage| instance(state, storage)).collect()),
        (
            "filesystems",
            all()
                .filter(|storage| is_filesystem(storage))
                .map(|storage| filesystem(state, storage))
                .collect(),
        ),
        (
            "volumes",
            all()
                .filter(|storage| has_volume(storage))
                .map(|storage| volume(state, storage, series))
                .collect(),
        ),
    ];
    for (key, list) in lists.into_iter().filter(|(_, list)| !list.is_empty()) {
        status[key] = list.into();
    }
}

/// Adds the volumes and filesystems that `ModelStatus` lists. 4.0 lists none.
pub fn add_to_model_status(status: &mut Value, state: &State, series: Series) {
    let describe = |storage: &Storage| {
        let word =
            if state.lifecycle.is_alive() { storage.whereabouts.name() } else { "destroying" };
        let described = json!({
            "id": storage.number.to_string(),
            "provider-id": provider_id(storage),
            "status": word,
            "message": state.held_volume.as_ref().filter(|_| storage.unit.is_empty()),
            "detachable": storage.is_detachable(),
        });
        wire::omit_empty(described, &["message", "detachable"])
    };
    let listed = || state.stores.all().filter(|_| series < Series::V4_0);
    status["volumes"] = listed().filter(|storage| has_volume(storage)).map(describe).collect();
    status["filesystems"] =
        listed().filter(|storage| is_filesystem(storage)).map(describe).collect();
}

/// Says what the removal of some units does to their storage. 4.0 does not say.
pub fn with_losses(
    mut info: Value,
    call: &Call,
    state: &State,
    is_leaving: impl Fn(&str) -> bool,
    destroy: bool,
) -> Value {
    let told = state.stores.all().filter(|_| call.series() < Series::V4_0);
    let (detached, destroyed): (Vec<_>, Vec<_>) = told
        .filter(|storage| storage.owner().is_some_and(&is_leaving))
        .partition(|storage| storage.is_detachable() && !destroy);
    for (key, list) in [("detached-storage", detached), ("destroyed-storage", destroyed)] {
        if !list.is_empty() {
            info[key] = list.into_iter().map(|storage| json!({"tag": tag(storage)})).collect();
        }
    }
    info
}

fn is_filesystem(storage: &Storage) -> bool {
    storage.kind == StorageKind::Filesystem
}

fn has_volume(storage: &Storage) -> bool {
    storage.is_detachable() || !is_filesystem(storage)
}

fn tag(storage: &Storage) -> String {
    format!("storage-{}-{}", storage.name, storage.number)
}

fn provider_id(storage: &Storage) -> String {
    format!("sandbox-{}", storage.number)
}

fn status(storage: &Storage) -> Value {
    json!({"status": storage.whereabouts.name(), "info": "", "since": storage.since})
}

/// A filesystem never says that it is persistent, even on a volume that is.
fn instance(state: &State, storage: &Storage) -> Value {
    let owner = storage.owner().map(wire::unit_tag);
    let attachments = owner.iter().map(|unit_tag| {
        let machine = state.units.get(&storage.unit).and_then(|unit| unit.machine);
        let attachment = json!({
            "storage-tag": tag(storage),
            "unit-tag": unit_tag,
            "machine-tag": machine.map(|id| format!("machine-{}", id.hyphenated())).unwrap_or_default(),
            "location": state.stores.location(storage),
            "life": "alive",
        });
        (unit_tag, attachment)
    });
    let described = json!({
        "storage-tag": tag(storage),
        "owner-tag": owner.as_deref().unwrap_or_default(),
        "kind": if is_filesystem(storage) { 2 } else { 1 },
        "life": "alive",
        "status": status(storage),
        "persistent": storage.is_detachable() && !is_filesystem(storage),
        "attachments": Value::from_iter(attachments),
    });
    wire::omit_empty(described, &["attachments"])
}

fn filesystem(state: &State, storage: &Storage) -> Value {
    let described = json!({
        "filesystem-tag": format!("filesystem-{}", storage.number),
        "volume-tag": has_volume(storage).then(|| format!("volume-{}", storage.number)),
        "info": {"filesystem-id": provider_id(storage), "pool": storage.pool, "size": storage.size},
        "life": "alive",
        "status": status(storage),
        "storage": instance(state, storage),
    });
    wire::omit_empty(described, &["volume-tag"])
}

fn volume(state: &State, storage: &Storage, series: Series) -> Value {
    json!({
        "volume-tag": format!("volume-{}", storage.number),
        "info": {
            "volume-id": provider_id(storage),
            "pool": storage.pool,
            "size": storage.size,
            "persistent": storage.is_detachable() && series < Series::V4_0,
        },
        "life": "alive",
        "status": status(storage),
        "storage": instance(state, storage),
    })
}
