//! Storage pools: a provider and its attributes, under a name.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Call, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::Pool;

const MAX_POOLS: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pools {
    pools: Vec<WirePool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePool {
    name: String,
    provider: String,
    attrs: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filters {
    filters: Vec<Filter>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    names: Vec<String>,
    providers: Vec<String>,
}

pub fn create(call: &Call) -> Result<Value> {
    Ok(wire::results(call.params::<Pools>()?.pools, |WirePool { name, provider, attrs }| {
        if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(Error::not_valid(format!("pool name {name:?}")));
        }
        check_provider(call, &provider)?;
        let is_4_0 = call.series() >= Series::V4_0;
        call.model.update(|state| {
            let pools = &mut state.stores.pools;
            // On 4.0 each provider's own pool is a record like any other.
            if pools.contains_key(&name) || (is_4_0 && providers(call).contains(&name.as_str())) {
                let code = if is_4_0 { "already exists" } else { "" };
                return Err(Error::coded(code, format!("storage pool {name:?} already exists")));
            } else if pools.len() >= MAX_POOLS {
                return Err(Error::over_limit(MAX_POOLS, "storage pools in a model"));
            }
            pools.insert(name, Pool { provider, attributes: attrs });
            Ok(json!({}))
        })
    }))
}

/// Replaces all of a pool's attributes.
pub fn update(call: &Call) -> Result<Value> {
    check_changeable(call)?;
    Ok(wire::results(call.params::<Pools>()?.pools, |WirePool { name, provider, attrs }| {
        call.model.update(|state| {
            let pool = state.stores.pools.get_mut(&name);
            let pool = pool.ok_or_else(|| Error::not_found(format!("pool {name:?}")))?;
            if !provider.is_empty() {
                check_provider(call, &provider)?;
                pool.provider = provider;
            }
            pool.attributes = attrs;
            Ok(json!({}))
        })
    }))
}

pub fn remove(call: &Call) -> Result<Value> {
    check_changeable(call)?;
    Ok(wire::results(call.params::<Pools>()?.pools, |WirePool { name, .. }| {
        call.model.update(|state| {
            if state.stores.all().any(|storage| storage.pool == name) {
                return Err(Error::new(format!("storage pool {name:?} in use")));
            }
            let removed = state.stores.pools.remove(&name).map(|_| json!({}));
            removed.ok_or_else(|| Error::not_found(format!("storage pool {name:?}")))
        })
    }))
}

fn check_changeable(call: &Call) -> Result<()> {
    if call.series() < Series::V4_0 {
        return Ok(());
    }
    let message = format!("not yet available in {}", call.series().version());
    Err(Error::coded("not yet available; try again later", message))
}

pub fn list(call: &Call) -> Result<Value> {
    let built_in = providers(call).iter().map(|name| {
        (name.to_string(), Pool { provider: name.to_string(), attributes: Map::new() })
    });
    let all: BTreeMap<_, _> = built_in.chain(call.model.read().stores.pools.clone()).collect();
    Ok(wire::results(call.params::<Filters>()?.filters, |Filter { names, providers }| {
        let allows =
            |wanted: &[String], actual: &String| wanted.is_empty() || wanted.contains(actual);
        let found = all
            .iter()
            .filter(|(name, pool)| allows(&names, name) && allows(&providers, &pool.provider));
        let found = found.map(|(name, pool)| {
            let attrs = wire::null_if_empty(json!(pool.attributes));
            json!({"name": name, "provider": pool.provider, "attrs": attrs})
        });
        Ok(wire::omit_empty(json!({"storage-pools": Value::from_iter(found)}), &["storage-pools"]))
    }))
}

fn providers(call: &Call) -> &'static [&'static str] {
    match call.model.cloud.is_kubernetes() {
        true => &["kubernetes", "rootfs", "tmpfs"],
        false => &["loop", "lxd", "rootfs", "tmpfs"],
    }
}

fn check_provider(call: &Call, provider: &str) -> Result<()> {
    match providers(call).contains(&provider) {
        true => Ok(()),
        false => Err(Error::not_found(format!("storage provider {provider:?}"))),
    }
}
