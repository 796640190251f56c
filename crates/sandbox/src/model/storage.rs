//! Storage instances. Each is a record of what became of a volume.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::{State, StorageDirective, Unit};
use crate::error::{Error, Result};

const MAX_ENDED: usize = 10_000;
const DEFAULT_MIB: u64 = 1024;
/// Storage from these pools is part of its machine, and goes with it.
const MACHINE_POOLS: [&str; 3] = ["loop", "rootfs", "tmpfs"];

#[derive(Default)]
pub struct Stores {
    /// Holds a folder for each instance.
    pub folder: PathBuf,
    /// The pools that a user has made.
    pub pools: BTreeMap<String, Pool>,
    by_number: BTreeMap<u32, Storage>,
    ended: VecDeque<Storage>,
    /// What the model's destruction was asked to do with its storage.
    pub goes_with_model: bool,
    /// 4.0 removes no detached storage from a dying model, and waits for it.
    pub holds_model_up: bool,
}

#[derive(Clone)]
pub struct Pool {
    pub provider: String,
    pub attributes: Map<String, Value>,
}

/// What the model's config said when an application was deployed.
#[derive(Clone, Default)]
pub struct StorageDefaults {
    pub block_pool: Option<String>,
    pub filesystem_pool: Option<String>,
    pub class: Option<String>,
}

#[derive(Clone)]
pub struct Storage {
    pub name: String,
    pub number: u32,
    pub kind: StorageKind,
    pub pool: String,
    /// The Kubernetes storage class, unless it is the cluster's default.
    pub class: Option<String>,
    /// In MiB.
    pub size: u64,
    /// The unit that has the storage, or last had it.
    pub unit: String,
    pub whereabouts: StorageState,
    /// Its unit is yet to run the hook that lets it go.
    pub is_detaching: bool,
    pub since: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StorageKind {
    Block,
    Filesystem,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StorageState {
    Attached,
    Detached,
    /// The unit is gone, but Juju still counts the filesystem as attached, so the
    /// storage cannot be removed.
    Stranded,
    Deleted,
    /// The storage has left Juju, and is still in the cloud.
    Released,
}

impl StorageState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Attached | Self::Stranded => "attached",
            Self::Detached => "detached",
            Self::Deleted => "deleted",
            Self::Released => "released",
        }
    }
}

impl Storage {
    pub fn id(&self) -> String {
        format!("{}/{}", self.name, self.number)
    }

    pub fn is_detachable(&self) -> bool {
        !MACHINE_POOLS.contains(&self.pool.as_str())
    }

    pub fn owner(&self) -> Option<&str> {
        (self.whereabouts == StorageState::Attached).then_some(&self.unit)
    }

    fn move_to(&mut self, whereabouts: StorageState) {
        (self.whereabouts, self.since, self.is_detaching) = (whereabouts, Timestamp::now(), false);
    }
}

impl Stores {
    pub fn location(&self, storage: &Storage) -> PathBuf {
        self.folder.join(storage.number.to_string())
    }

    /// The storage that the model still has.
    pub fn all(&self) -> impl Iterator<Item = &Storage> {
        self.by_number.values()
    }

    pub fn with_ended(&self) -> impl Iterator<Item = &Storage> {
        self.ended.iter().chain(self.all())
    }

    pub(super) fn leave_unit(&mut self, unit: &str, destroy: bool) {
        let destroy = destroy || self.goes_with_model;
        for storage in self.by_number.values_mut().filter(|storage| storage.owner() == Some(unit)) {
            let stays = storage.is_detachable() && !destroy;
            storage.move_to(if stays { StorageState::Detached } else { StorageState::Deleted });
        }
        self.set_aside_ended();
    }

    pub fn find(&mut self, id: &str) -> Result<&mut Storage> {
        let found = self.by_number.values_mut().find(|storage| storage.id() == id);
        found.ok_or_else(|| Error::not_found(format!("storage instance {id:?}")))
    }

    pub fn attach(&mut self, id: &str, unit: &str) -> Result<()> {
        let storage = self.find(id)?;
        if storage.whereabouts != StorageState::Detached {
            return Err(Error::new(format!(
                "cannot attach storage {id} to unit {unit}: it is attached"
            )));
        }
        unit.clone_into(&mut storage.unit);
        storage.move_to(StorageState::Attached);
        Ok(())
    }

    /// Detaches what a unit was asked to let go, and no longer uses.
    pub fn release(&mut self, unit: &str, is_used: impl Fn(&str) -> bool) {
        let asked = self.by_number.values_mut().filter(|it| it.is_detaching && it.unit == unit);
        for storage in asked.filter(|storage| !is_used(&storage.id())) {
            storage.move_to(if storage.is_detachable() {
                StorageState::Detached
            } else {
                StorageState::Deleted
            });
        }
        self.set_aside_ended();
    }

    /// Takes detached storage out of the model.
    pub fn remove(&mut self, number: u32, destroy: bool) {
        if let Some(storage) = self.by_number.get_mut(&number)
            && storage.whereabouts != StorageState::Stranded
        {
            storage.move_to(if destroy { StorageState::Deleted } else { StorageState::Released });
        }
        self.set_aside_ended();
    }

    pub fn strand_detached(&mut self) {
        let all = self.by_number.values_mut();
        let detached = all.filter(|storage| storage.whereabouts == StorageState::Detached);
        detached.for_each(|storage| storage.move_to(StorageState::Stranded));
    }

    pub(super) fn is_in_the_way(&self) -> bool {
        self.holds_model_up && !self.by_number.is_empty()
    }

    pub(super) fn leave_model(&mut self) {
        let is_deleted = self.goes_with_model && !self.holds_model_up;
        let end = if is_deleted { StorageState::Deleted } else { StorageState::Released };
        self.by_number.values_mut().for_each(|storage| storage.move_to(end));
        self.set_aside_ended();
    }

    fn set_aside_ended(&mut self) {
        let ended = self.by_number.extract_if(.., |_, storage| {
            matches!(storage.whereabouts, StorageState::Deleted | StorageState::Released)
        });
        self.ended.extend(ended.map(|(_, storage)| storage));
        self.ended.drain(..self.ended.len().saturating_sub(MAX_ENDED));
    }
}

impl State {
    /// Gives the model a volume that no unit has, and that will not go until a test lets it.
    pub fn hold_volume(&mut self, why: String) {
        if self.held_volume.replace(why).is_none() {
            let directive = StorageDirective { pool: "held".to_owned(), ..Default::default() };
            self.add_storage(
                "held",
                StorageKind::Block,
                &directive,
                &StorageDefaults::default(),
                "",
            )
            .move_to(StorageState::Detached);
        }
    }

    /// Gives a unit more of a store, and returns the new storage.
    pub fn add_to_unit(
        &mut self,
        unit: &str,
        name: &str,
        asked: &StorageDirective,
    ) -> Result<Vec<Storage>> {
        let application = self.application(&self.unit(unit)?.application)?;
        let store = application.code.local().and_then(|charm| charm.metadata.storage.get(name));
        let store = store.ok_or_else(|| Error::not_found(format!("charm storage {name:?}")))?;
        let held =
            self.stores.all().filter(|it| it.owner() == Some(unit) && it.name == name).count();
        let (count, most) = (asked.count.max(1), store.greatest_count());
        if count.saturating_add(held as u64) > most {
            return Err(Error::new(format!(
                "charm store {name:?}: at most {most} instances supported"
            )));
        }
        let usual = application.storage.get(name).cloned().unwrap_or_default();
        let pool = if asked.pool.is_empty() { usual.pool } else { asked.pool.clone() };
        let directive = StorageDirective {
            pool,
            size: if asked.size == 0 { usual.size } else { asked.size },
            count,
        };
        let (kind, defaults) = (store.kind(), application.storage_defaults.clone());
        Ok((0..count)
            .map(|_| self.add_storage(name, kind, &directive, &defaults, unit).clone())
            .collect())
    }

    /// A pod takes back what an earlier one of its name left. Any other unit gets new storage.
    pub(super) fn provide_storage(&mut self, unit: &Unit) {
        let left = self.stores.by_number.values_mut().filter(|storage| storage.unit == unit.name);
        if left.map(|storage| storage.move_to(StorageState::Attached)).count() > 0 {
            return;
        }
        let Some(application) = self.applications.get_mut(&unit.application) else { return };
        let mut inherited = std::mem::take(&mut application.inherited_storage);
        inherited.retain(|id| self.stores.attach(id, &unit.name).is_ok());
        let declared =
            application.code.local().into_iter().flat_map(|charm| &charm.metadata.storage);
        let mut wanted: BTreeMap<_, _> = declared
            .map(|(name, store)| {
                let directive =
                    StorageDirective { count: store.least_count(), ..Default::default() };
                (name.clone(), (store.kind(), directive))
            })
            .collect();
        for (name, given) in &application.storage {
            let kind = wanted.get(name).map_or(StorageKind::Filesystem, |(kind, _)| *kind);
            let directive = StorageDirective { count: given.count.max(1), ..given.clone() };
            wanted.insert(name.clone(), (kind, directive));
        }
        let defaults = application.storage_defaults.clone();
        for (name, (kind, directive)) in wanted {
            let held = inherited.iter().filter(|id| id.split('/').next() == Some(&name)).count();
            for _ in held as u64..directive.count {
                self.add_storage(&name, kind, &directive, &defaults, &unit.name);
            }
        }
    }

    fn add_storage(
        &mut self,
        name: &str,
        kind: StorageKind,
        directive: &StorageDirective,
        defaults: &StorageDefaults,
        unit: &str,
    ) -> &mut Storage {
        let (configured, usual) = match kind {
            StorageKind::Block => (&defaults.block_pool, "loop"),
            StorageKind::Filesystem => (&defaults.filesystem_pool, "rootfs"),
        };
        let usual = if self.on_kubernetes { "kubernetes" } else { usual };
        let named = Some(directive.pool.as_str()).filter(|pool| !pool.is_empty());
        let pool = named.or(configured.as_deref()).unwrap_or(usual);
        let class = self
            .stores
            .pools
            .get(pool)
            .and_then(|found| found.attributes.get("storage-class")?.as_str());
        let class = class.or(defaults.class.as_deref()).map(str::to_owned);
        let number = self.next_number("storage");
        self.stores.by_number.entry(number).or_insert(Storage {
            name: name.to_owned(),
            number,
            kind,
            pool: pool.to_owned(),
            class,
            size: if directive.size == 0 { DEFAULT_MIB } else { directive.size },
            unit: unit.to_owned(),
            whereabouts: StorageState::Attached,
            is_detaching: false,
            since: Timestamp::now(),
        })
    }
}
