//! Resources that a killed run made, and never wrote to its state.
//!
//! OpenTofu writes its state file only now and then during a run. So each resource's id is stored
//! as the tool reports it, and the next run imports those that the state lacks.

use serde::{Deserialize, Serialize};
use tools::terraform::{Address, Change, State};

/// The resources that the tool has begun to make, and that the stored state may lack.
#[derive(Default, Serialize, Deserialize)]
pub struct Unrecorded(Vec<Made>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Made {
    pub address: Address,
    /// The tool gives the id only once the resource is complete.
    pub id: Option<String>,
}

impl Unrecorded {
    pub fn all(&self) -> &[Made] {
        &self.0
    }

    pub fn note(&mut self, address: Address, change: Change) {
        self.0.retain(|made| made.address != address);
        match change {
            Change::Creating => self.0.push(Made { address, id: None }),
            Change::Created { id } => self.0.push(Made { address, id: Some(id) }),
            Change::Deleted => {}
        }
    }

    pub fn drop_recorded(&mut self, state: &State) {
        self.0.retain(|Made { address, id }| match id {
            Some(_) => state.id_at(address) != *id,
            None => state.id_at(address).is_none(),
        });
    }

    /// A tool that has ended by itself has recorded whatever became of these.
    pub fn drop_incomplete(&mut self) {
        self.0.retain(|made| made.id.is_some());
    }
}
