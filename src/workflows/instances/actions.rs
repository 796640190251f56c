//! The actions that an upgrade runs before its first change, and after readiness.
//!
//! Each is an operation of its own, so it runs at most once however often the upgrade is resumed.

use formats::listing;
use formats::names::ModelName;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::deployment::Loaded;
use crate::engine::Operation;
use crate::failure::{Failure, Reason};
use crate::inventory::instances::record::Instance;
use crate::inventory::workloads::Workload;
use crate::workflows::actions::{RunAction, RunActionRequest};
use crate::workflows::{Context, actions};

#[derive(Default, Serialize, Deserialize)]
pub struct UpgradeActions {
    pub before: Vec<UpgradeAction>,
    pub after: Vec<UpgradeAction>,
}

#[derive(Serialize, Deserialize)]
pub struct UpgradeAction {
    pub application: String,
    pub action: String,
    pub parameters: Map<String, Value>,
    pub units: Vec<String>,
}

impl UpgradeActions {
    /// Checks the actions that run on today's charms. Without a source, that is all of them.
    pub(super) async fn check_on_model(
        &self,
        context: &Context,
        instance: &Instance,
        keeps_charms: bool,
    ) -> Result<(), Failure> {
        let before = self.before.iter().map(|action| ("before", action.request(instance)));
        // The units may be among those that the upgrade adds.
        let after = self.after.iter().filter(|_| keeps_charms).map(|action| {
            ("after", RunActionRequest { units: Vec::new(), ..action.request(instance) })
        });
        for (field, request) in Vec::from_iter(before.chain(after)) {
            let checked = actions::check(&context.controllers, request).await;
            checked.map_err(|failure| failure.within(&format!("{field}: ")).in_field(field))?;
        }
        Ok(())
    }

    /// Checks the later actions against the local charms. Only the controller knows the others.
    pub(super) fn check_in_source(&self, loaded: &Loaded) -> Result<(), Failure> {
        for UpgradeAction { application, action, .. } in &self.after {
            let Some(local) = loaded.charm_of(application) else { continue };
            if !local.charm.actions.contains_key(action) {
                let known = listing(local.charm.actions.keys());
                let message =
                    format!("after: {application} has no action {action:?} (it has: {known})");
                return Err(Reason::ActionNotFound.because(message).in_field("after"));
            }
        }
        Ok(())
    }

    pub(super) fn check_applications(&self, wanted: &Workload) -> Result<(), Failure> {
        let mut names = self.after.iter().map(|action| &action.application);
        let Some(name) = names.find(|name| !wanted.applications.contains_key(*name)) else {
            return Ok(());
        };
        let known = listing(wanted.applications.keys());
        let message = format!("after: the bundle has no application {name:?} (it has: {known})");
        Err(Reason::ApplicationNotFound.because(message).in_field("after"))
    }

    /// Stops the action that is running, once its upgrade has been interrupted.
    pub(super) async fn cancel(&self, operation: &Operation) {
        if (!self.before.is_empty() || !self.after.is_empty())
            && let Err(failure) = operation.cancel_children().await
        {
            tracing::warn!(%failure, "cannot cancel the upgrade's action");
        }
    }
}

impl UpgradeAction {
    fn request(&self, instance: &Instance) -> RunActionRequest {
        let (owner, name) = (Some(instance.model.owner.clone()), instance.model.name.clone());
        RunActionRequest {
            controller: instance.controller.clone(),
            model: ModelName { owner, name },
            application: self.application.clone(),
            action: self.action.clone(),
            parameters: self.parameters.clone(),
            units: self.units.clone(),
        }
    }
}

/// Runs the actions in order, up to the first that fails. `when` is `before` or `after`.
pub(super) async fn run(
    context: &Context,
    operation: &Operation,
    instance: &Instance,
    when: &str,
    actions: &[UpgradeAction],
) -> Result<(), Failure> {
    for (number, action) in (1..).zip(actions) {
        let subject = format!("{when} {number}, {}/{}", action.application, action.action);
        let child = operation.delegate::<RunAction, _>(context, &subject, action.request(instance));
        operation.remember(&subject, child).await?;
    }
    Ok(())
}
