//! What a dry run gives back.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::apply::{Desired, END};
use crate::deployment::{Live, Plan};
use crate::engine::{Operation, Update};
use crate::inventory::instances::Stored;
use crate::inventory::instances::record::Instance;
use crate::inventory::workloads::{Action, Change};
use crate::proto;
use crate::proto::{RevisionResult, ValueChange};

/// Each application's options, by name.
pub type Options = BTreeMap<String, Map<String, Value>>;

pub fn options_of(live: &Live) -> Options {
    let applications = live.applications.iter().map(|(name, application)| {
        let options = application.options.iter().filter(|(_, option)| !option.value.is_null());
        (name.clone(), options.map(|(key, option)| (key.clone(), option.value.clone())).collect())
    });
    applications.collect()
}

impl Desired {
    /// Ends a dry run.
    pub async fn preview(
        &self,
        operation: &Operation,
        plan: &Plan,
        instance: Option<&Instance>,
    ) -> RevisionResult {
        if !operation.has_begun(END) {
            operation.commit(self.warn(Update::new(), plan).done(END, &())).await;
        }
        let mut changes = plan.view();
        if let Some(old) = &self.shown_options {
            for (view, change) in changes.iter_mut().zip(plan.stages.iter().flatten()) {
                view.values = self.values(change, old);
            }
        }
        RevisionResult {
            instance: instance.map(Instance::view),
            charms: BTreeMap::new(),
            changes,
            dry_run: true,
        }
    }

    fn values(&self, Change { subject, action }: &Change, old: &Options) -> Vec<ValueChange> {
        let value = |key: &String, new: Option<&Value>| ValueChange {
            key: key.clone(),
            old_value: old.get(subject).and_then(|has| has.get(key)).cloned().map(proto::to_value),
            new_value: new.cloned().map(proto::to_value),
        };
        let set = match (action, self.wanted.applications.get(subject)) {
            (Action::ResetOptions(keys), _) => {
                return keys.iter().map(|key| value(key, None)).collect();
            }
            (Action::SetOptions(options), _) => options,
            (Action::Deploy { .. }, Some(application)) => &application.options,
            _ => return Vec::new(),
        };
        set.iter().map(|(key, new)| value(key, Some(new))).collect()
    }
}
