//! Adding and removing relations.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, wire};
use crate::Series;
use crate::error::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Asked {
    endpoints: Vec<String>,
    relation_id: u32,
    force: bool,
    max_wait: Option<u64>,
}

pub fn add(call: &Call) -> Result<Value> {
    let Asked { endpoints, .. } = call.params()?;
    let (first, second) = pair(&endpoints)?;
    call.model.update(|state| {
        let added = state.add_relation(first, second).map_err(|error| match call.series() {
            Series::V2_9 | Series::V3_6 => error,
            // 4.0 gives none of these errors a code, not even `already exists`.
            Series::V4_0 => Error::new(error.message)
                .context(format!("adding relation between endpoints {first:?} and {second:?}")),
        });
        let ends = added?.ends.iter();
        let ends = ends.map(|end| (&end.application, wire::charm_relation(end)));
        Ok(json!({"endpoints": Value::from_iter(ends)}))
    })
}

pub fn destroy(call: &Call) -> Result<Value> {
    let Asked { endpoints, relation_id, force, max_wait } = call.params()?;
    let force_at = call.force_at(&call.model, force, max_wait);
    call.model.update(|state| {
        let id = match endpoints.as_slice() {
            [] => relation_id,
            endpoints => pair(endpoints).and_then(|(a, b)| state.relation_between(a, b))?,
        };
        let relation = state.relations.get_mut(&id);
        let relation = relation.ok_or_else(|| Error::not_found(format!("relation {id}")))?;
        if relation.ends.len() == 1 {
            let key = relation.key();
            return Err(Error::new(format!("cannot destroy relation {key:?}: is a peer relation")));
        }
        relation.lifecycle.destroy(force_at);
        Ok(json!({}))
    })
}

fn pair(endpoints: &[String]) -> Result<(&str, &str)> {
    match endpoints {
        [first, second] => Ok((first, second)),
        _ => Err(Error::new(format!("cannot relate {} endpoints", endpoints.len()))),
    }
}
