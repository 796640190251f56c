//! The storage that status lists on request. Each instance is a filesystem that goes with its unit.

use serde_json::{Value, json};

use super::wire;
use crate::sandbox::model::State;

const FILESYSTEM: u32 = 2;
const DEFAULT_POOL: &str = "rootfs";
const DEFAULT_MIB: u64 = 1024;

pub fn add_to_status(status: &mut Value, state: &State) {
    let (mut instances, mut filesystems) = (Vec::new(), Vec::new());
    for unit in state.units.values() {
        let attached = json!({"status": "attached", "info": "", "since": unit.agent.since});
        for storage in &unit.storage {
            let (pool, size) = (storage.directive.pool.as_str(), storage.directive.size);
            let instance = json!({
                "storage-tag": format!("storage-{}-{}", storage.name, storage.number),
                "owner-tag": wire::unit_tag(&unit.name),
                "kind": FILESYSTEM,
                "life": unit.fate.life,
                "status": attached,
                "persistent": false,
            });
            filesystems.push(json!({
                "filesystem-tag": format!("filesystem-{}", storage.number),
                "info": {
                    "filesystem-id": storage.number.to_string(),
                    "pool": if pool.is_empty() { DEFAULT_POOL } else { pool },
                    "size": if size == 0 { DEFAULT_MIB } else { size },
                },
                "life": unit.fate.life,
                "status": attached,
                "storage": instance,
            }));
            instances.push(instance);
        }
    }
    if !instances.is_empty() {
        (status["storage"], status["filesystems"]) = (instances.into(), filesystems.into());
    }
}
