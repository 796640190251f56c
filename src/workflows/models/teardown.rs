//! Destroying a model, and saying what remains of it until it is gone.

use std::collections::HashSet;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::FoundModel;
use crate::failure::{Failure, Reason};
use crate::formats::listing;
use crate::juju::status::Status;
use crate::juju::{self, Controller, ModelSummary, Refusal, Removal, StorageItem};
use crate::operations::{Operation, Step, Update};
use crate::workflows::persistence::{Outage, persist};
use crate::workflows::views::in_words;

const DESTROY: &str = "destroy model";
const QUICKEST_POLL: Duration = Duration::from_millis(25);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// A model that cannot say what is in it must still be removable, so no such read is waited for.
const GLANCE_LIMIT: Duration = Duration::from_secs(5);

pub(in crate::workflows) struct Teardown<'a> {
    pub operation: &'a Operation,
    pub controller: &'a Controller,
    pub model: &'a FoundModel,
    pub removal: Removal,
}

impl Teardown<'_> {
    /// Returns once Juju has accepted the removal, or the model is known to be gone.
    /// `accepted_before` says that it accepted an earlier operation's.
    pub async fn begin(&self, accepted_before: bool) -> Result<(), Failure> {
        let Self { operation, controller, model, removal } = *self;
        let mut may_be_accepted = match operation.step(DESTROY) {
            Step::Done(()) => return Ok(()),
            Step::Intended => true,
            Step::Fresh => accepted_before,
        };
        operation.commit(Update::new().headline(format!("destroying model {}", model.name))).await;
        if let Some(status) = glance(controller.model(&model.uuid).status()).await {
            self.remove_unstarted_hosts(&status, &mut HashSet::new()).await;
        }

        // Asking twice is harmless, so this needs no look beforehand.
        let mut outage = Outage::of(operation);
        let answer = loop {
            operation.commit(Update::new().intend(DESTROY)).await;
            let answer = operation.shield(controller.destroy_model(&model.uuid, removal)).await;
            let Err(error) = &answer else { break answer };
            may_be_accepted |= error.may_have_acted();
            if !may_be_accepted {
                operation.commit(Update::new().withdraw(DESTROY)).await;
            }
            if !error.is_transient() {
                break answer;
            }
            outage.report_and_pause(error).await;
        };
        outage.end().await;
        if let Err(error) = answer {
            self.excuse(error, may_be_accepted).await?;
        }
        operation.commit(Update::new().done(DESTROY, &())).await;
        Ok(())
    }

    pub async fn wait(&self) -> Result<(), Failure> {
        let Self { operation, controller, model: FoundModel { uuid, .. }, .. } = *self;
        let model = controller.model(uuid);
        let (mut pause, mut said) = (QUICKEST_POLL, String::new());
        let mut removed_hosts = HashSet::new();
        // From the controller's socket, since the model's own closes as it goes.
        while let Some(info) = persist(operation, || controller.model_info(uuid)).await? {
            let (status, storage) =
                tokio::join!(glance(model.status()), glance(controller.model_storage(uuid)));
            let status = status.unwrap_or_default();
            self.remove_unstarted_hosts(&status, &mut removed_hosts).await;
            let headline = describe(&info, &status, &storage.unwrap_or_default());
            if headline == said {
                pause = (pause * 3 / 2).min(SLOWEST_POLL);
            } else {
                operation.heard();
                operation.commit(Update::new().headline(&headline)).await;
                said = headline;
            }
            sleep(pause).await;
        }
        Ok(())
    }

    /// Juju has several ways to refuse a model that is gone already. One of them is also how it
    /// refuses a user who has lost access to a model that is still there.
    async fn excuse(&self, refusal: juju::Error, may_be_accepted: bool) -> Result<(), Failure> {
        if refusal.is(Refusal::is_about_storage) {
            let message = "the model has persistent storage; set `destroy_storage` to true to \
                delete it, or to false to keep it";
            return Err(Reason::StorageDecisionRequired.because(message));
        }
        match persist(self.operation, || self.controller.describe_model(&self.model.uuid)).await {
            Ok(_) => Err(refusal.into()),
            Err(error) if error.is(Refusal::is_not_found) => Ok(()),
            Err(error) if !error.is(Refusal::is_unauthorized) => Err(error.into()),
            Err(_) if may_be_accepted || self.removal.force => Ok(()),
            Err(_) if refusal.is(Refusal::is_not_found) => Ok(()),
            Err(_) => Err(Failure::from(refusal).noting(format!(
                "Model {} may be gone, or {} may only have lost access to it. \
                 Restore the access, or set `force` to count it as gone",
                self.model.name,
                self.controller.user()
            ))),
        }
    }

    /// Juju never forces a manual machine out of a dying model, even if the model's own removal is
    /// forced, and one whose agent has not started cannot leave by itself.
    async fn remove_unstarted_hosts(&self, status: &Status, answered: &mut HashSet<String>) {
        let Self { operation, removal: Removal { force, .. }, .. } = *self;
        let model = self.controller.model(&self.model.uuid);
        for (id, machine) in &status.machines {
            let is_due = machine.is_unstarted_host() && (force || machine.is_alive());
            if !is_due || answered.contains(id) {
                continue;
            }
            match operation.shield(model.destroy_machine(id, force)).await {
                Ok(()) => {}
                Err(error) if error.is_transient() => continue,
                Err(error) => {
                    let warning = format!("cannot remove manual machine {id}: {error}");
                    operation.commit(Update::new().warn(warning)).await;
                }
            }
            answered.insert(id.clone());
        }
    }
}

async fn glance<T>(read: impl Future<Output = Result<T, juju::Error>>) -> Option<T> {
    timeout(GLANCE_LIMIT, read).await.ok()?.ok()
}

fn describe(info: &ModelSummary, status: &Status, storage: &[StorageItem]) -> String {
    let mut remains = Vec::new();
    for name in status.applications.keys() {
        let units = status.units_of(name);
        if units.is_empty() {
            remains.push(name.clone());
        }
        remains.extend(units.into_iter().map(|(name, unit)| match &unit.workload_status {
            // Only the message of an error is Juju's own. The charm's might quote its config.
            detail if detail.status == "error" => {
                format!("{name} in {}", in_words("error", &detail.info))
            }
            _ => name.to_owned(),
        }));
    }
    remains.extend(status.machines.iter().map(|(id, machine)| {
        let advice = "manual and never started, so it may need `force`";
        in_words(&format!("machine {id}"), if machine.is_unstarted_host() { advice } else { "" })
    }));
    remains.extend(storage.iter().map(|StorageItem { kind, id, status, message }| {
        in_words(format!("{kind} {id} {status}").trim_end(), message)
    }));

    let state = in_words(&info.status.status, &info.status.info);
    let waiting = format!("waiting for model {} to go; it is {state}", info.full_name());
    if remains.is_empty() {
        waiting
    } else {
        format!("{waiting}, and still has {}", listing(remains))
    }
}
