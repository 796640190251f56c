//! Destroying a model, and saying what remains of it until it is gone.
//!
//! If Juju would delete the model's storage without the caller's consent, the removal is refused.

use std::collections::HashSet;
use std::time::Duration;

use formats::listing;
use juju::status::Status;
use juju::{Controller, LastingStorage, ModelSummary, Refusal, Removal, StorageItem};
use tokio::time::{sleep, timeout};

use crate::engine::{Operation, Outage, Step, Update};
use crate::failure::{Failure, Reason};
use crate::inventory::CONTROLLER;
use crate::inventory::models::FoundModel;
use crate::views::in_words;

const DESTROY: &str = "destroy model";
const QUICKEST_POLL: Duration = Duration::from_millis(25);
const SLOWEST_POLL: Duration = Duration::from_secs(2);
/// The timeout for reading a model's contents. A model that cannot report them must still be
/// removable.
const BRIEF_READ_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Teardown<'a> {
    pub operation: &'a Operation,
    pub controller: &'a Controller,
    pub model: &'a FoundModel,
    pub removal: Removal,
}

impl Teardown<'_> {
    /// Returns once Juju has accepted the removal, or the model is known to be gone.
    /// `accepted_before` says that Juju accepted an earlier operation's request to remove it.
    pub async fn begin(&self, accepted_before: bool) -> Result<(), Failure> {
        let Self { operation, controller, model, removal } = *self;
        let mut may_be_accepted = match operation.step(DESTROY) {
            Step::Done(()) => return Ok(()),
            Step::Intended => true,
            Step::Fresh => accepted_before,
        };
        if !may_be_accepted {
            self.guard_storage().await?;
        }
        operation.commit(Update::new().headline(format!("destroying model {}", model.name))).await;
        if let Some(status) = read_briefly(controller.model(&model.uuid).status()).await {
            self.remove_unstarted_hosts(&status, &mut HashSet::new()).await;
        }

        // Destroying a model is idempotent, so a retry needs no read beforehand.
        let mut outage = Outage::of(operation, CONTROLLER);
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
            self.accept_if_gone(error, may_be_accepted).await?;
        }
        operation.commit(Update::new().done(DESTROY, &())).await;
        Ok(())
    }

    pub async fn wait(&self) -> Result<(), Failure> {
        let Self { operation, controller, model: FoundModel { uuid, name, .. }, .. } = *self;
        let model = controller.model(uuid);
        let mut pause = QUICKEST_POLL;
        let (mut removed_hosts, mut deleted_storage) = (HashSet::new(), HashSet::new());
        // Poll over the controller's connection, since the model's own closes during the removal.
        while operation.retry_read(|| controller.lists_model(uuid)).await? {
            let (info, status, storage) = tokio::join!(
                read_briefly(controller.describe_model(uuid)),
                read_briefly(model.status()),
                self.clear_storage(&mut deleted_storage)
            );
            let status = status.unwrap_or_default();
            self.remove_unstarted_hosts(&status, &mut removed_hosts).await;
            if !operation.waiting_for(&describe(name, info.as_ref(), &status, &storage)).await {
                pause = (pause * 3 / 2).min(SLOWEST_POLL);
            }
            sleep(pause).await;
        }
        Ok(())
    }

    /// Refuses where Juju would delete storage that the caller has not given up.
    async fn guard_storage(&self) -> Result<(), Failure> {
        let Self { operation, controller, model: FoundModel { uuid, name, .. }, removal } = *self;
        if removal.destroy_storage == Some(true)
            || operation.retry_read(|| controller.guards_storage()).await?
            // A model that is gone or already dying has no storage left to protect.
            || !operation.retry_read(|| controller.lists_model(uuid)).await?
            || read_briefly(controller.describe_model(uuid)).await.is_some_and(|info| !info.is_alive())
        {
            return Ok(());
        }
        let model = controller.model(uuid);
        let storage = match operation.retry_read(|| model.lasting_storage()).await {
            Err(juju::Error::ModelGone) => return Ok(()),
            storage => storage.map_err(|error| {
                Failure::from(error)
                    .within(&format!("cannot tell whether model {name} has storage: "))
                    .noting("Set `destroy_storage` to true to destroy it with any that it has")
            })?,
        };
        if storage.is_empty() {
            return Ok(());
        }
        let problem = format!(
            "model {name} has storage ({}), which Juju 4 deletes with its model and cannot release; \
             save what you need, and then set `destroy_storage` to true",
            listing(storage.into_iter().map(|item| item.id))
        );
        let is_release = removal.destroy_storage == Some(false);
        let reason = if is_release {
            Reason::ControllerUnsupported
        } else {
            Reason::StorageDecisionRequired
        };
        Err(reason.because(problem).in_field("destroy_storage"))
    }

    /// Decides whether a refusal means that the model is gone already. Juju has several ways to say
    /// so, and one of them is also how it refuses a user who has lost access to the model.
    async fn accept_if_gone(
        &self,
        refusal: juju::Error,
        may_be_accepted: bool,
    ) -> Result<(), Failure> {
        if refusal.is(Refusal::is_about_storage) {
            let message = "the model has persistent storage; set `destroy_storage` to true to \
                delete it, or to false to keep it";
            return Err(Reason::StorageDecisionRequired.because(message));
        }
        match self.operation.retry_read(|| self.controller.describe_model(&self.model.uuid)).await {
            Ok(_) => Err(refusal.into()),
            Err(error) if error.is(Refusal::is_not_found) => Ok(()),
            Err(error) if !error.is(Refusal::is_out_of_reach) => Err(error.into()),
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

    /// Returns the storage that remains. Juju 4 never removes detached storage, and the model waits
    /// for it, so it is deleted here if the caller set `destroy_storage`.
    async fn clear_storage(&self, answered: &mut HashSet<String>) -> Vec<StorageItem> {
        let Self { controller, model: FoundModel { uuid, .. }, removal, .. } = *self;
        if read_briefly(controller.guards_storage()).await != Some(false) {
            return read_briefly(controller.model_storage(uuid)).await.unwrap_or_default();
        }
        let (model, is_given_up) = (controller.model(uuid), removal.destroy_storage == Some(true));
        let mut detached = read_briefly(model.lasting_storage()).await.unwrap_or_default();
        detached.retain(|storage| !storage.has_unit);
        for LastingStorage { id, .. } in &detached {
            if is_given_up
                && !answered.contains(id)
                && self.try_call(&format!("delete storage {id}"), model.delete_storage(id)).await
            {
                answered.insert(id.clone());
            }
        }
        let describe = |LastingStorage { id, status, .. }| {
            let advice = match (is_given_up, status.as_str()) {
                (false, _) => "it goes only with `destroy_storage`",
                (true, "attached") => "its unit has gone, so it may need `force`",
                (true, _) => "",
            };
            StorageItem { kind: "storage", id, status, message: advice.to_owned() }
        };
        detached.into_iter().map(describe).collect()
    }

    /// Juju never forces a manual machine out of a dying model, even if the model's own removal is
    /// forced, and one whose agent has not started cannot leave by itself.
    async fn remove_unstarted_hosts(&self, status: &Status, answered: &mut HashSet<String>) {
        let (model, force) = (self.controller.model(&self.model.uuid), self.removal.force);
        for (id, machine) in &status.machines {
            let what = format!("remove manual machine {id}");
            if machine.is_unstarted_host()
                && (force || machine.is_alive())
                && !answered.contains(id)
                && self.try_call(&what, model.destroy_machine(id, force)).await
            {
                answered.insert(id.clone());
            }
        }
    }

    /// Makes a call that the model's removal needs, and tells whether Juju has answered it.
    async fn try_call(
        &self,
        what: &str,
        call: impl Future<Output = Result<(), juju::Error>>,
    ) -> bool {
        match self.operation.shield(call).await {
            Ok(()) => {}
            Err(error) if error.is_transient() => return false,
            Err(error) => {
                self.operation.commit(Update::new().warn(format!("cannot {what}: {error}"))).await;
            }
        }
        true
    }
}

async fn read_briefly<T>(read: impl Future<Output = Result<T, juju::Error>>) -> Option<T> {
    timeout(BRIEF_READ_TIMEOUT, read).await.ok()?.ok()
}

fn describe(
    name: &str,
    info: Option<&ModelSummary>,
    status: &Status,
    storage: &[StorageItem],
) -> String {
    let mut remains = Vec::new();
    for name in status.applications.keys() {
        let units = status.units_of(name);
        if units.is_empty() {
            remains.push(name.clone());
        }
        remains.extend(units.into_iter().map(|(name, unit)| match &unit.workload_status {
            // Quote only error messages, which Juju writes. A charm's message might quote its
            // config.
            detail if detail.status == "error" => {
                format!("{name} in {}", in_words("error", &detail.info))
            }
            _ if unit.agent_status.status == "failed" => {
                in_words(name, "its agent has failed, so it may need `force`")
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

    let mut awaited = format!("model {name} to go");
    if let Some(obstacle) = info.and_then(ModelSummary::obstacle) {
        awaited = in_words(&awaited, obstacle);
    }
    if remains.is_empty() {
        awaited
    } else {
        format!("{awaited}; it still has {}", listing(remains))
    }
}
