//! What a hook has written. As in Juju, it counts only if the hook succeeds.

use std::collections::BTreeMap;

use crate::Series;
use crate::model::{Bag, State};

pub type Values = BTreeMap<String, String>;

#[derive(Default)]
pub struct Writes {
    /// Whole bags of relation data, by the relation's id and the bag's owner.
    pub bags: BTreeMap<(u32, String), Values>,
    /// All of the unit's kept state.
    pub kept: Option<Values>,
    /// The secrets that were made, which exist at once so that the hook can use them.
    pub new_secrets: Vec<String>,
}

impl Writes {
    pub fn commit(self, state: &mut State, unit: &str, series: Series) {
        for ((id, owner), values) in self.bags {
            if let Some(relation) = state.relations.get_mut(&id) {
                let first = Bag { values: relation.data_of(&owner, series), version: 0 };
                relation.bags.entry(owner).or_insert(first).replace(values);
            }
        }
        if let (Some(kept), Ok(unit)) = (self.kept, state.unit_mut(unit)) {
            unit.kept = kept;
        }
    }

    pub fn discard(self, state: &mut State) {
        for uri in self.new_secrets {
            state.secrets.remove(&uri, &[]).ok();
        }
    }
}
