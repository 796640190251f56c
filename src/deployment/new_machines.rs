//! Keeps apart the machines that concurrent operations add, as Juju has nowhere to mark one.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

const REMEMBERED: usize = 4096;

type Turn = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct NewMachines {
    /// A lock for each model UUID. Operations add machines in turn, so that at most one of them is
    /// unsure which machine it added.
    turns: Mutex<HashMap<String, Weak<Turn>>>,
    /// The model UUID and id of the latest machines added. After a restart, other operations may
    /// add machines before the unsure one gets its turn.
    added: Mutex<VecDeque<(String, String)>>,
}

impl NewMachines {
    pub fn turn(&self, model_uuid: &str) -> Arc<Turn> {
        let mut turns = self.turns.lock();
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(model_uuid).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(model_uuid.to_owned(), Arc::downgrade(&turn));
        turn
    }

    pub fn remember(&self, model_uuid: &str, id: &str) {
        let mut added = self.added.lock();
        added.push_front((model_uuid.to_owned(), id.to_owned()));
        added.truncate(REMEMBERED);
    }

    pub fn has(&self, model_uuid: &str, id: &str) -> bool {
        self.added.lock().iter().any(|(uuid, added)| uuid == model_uuid && added == id)
    }
}
