//! EnrolMachine: install Juju's agent on a host over SSH, and wait until it has started.
//!
//! If the enrolment fails, the operation tries to remove the machine that it added.

use std::sync::Arc;
use std::time::Duration;

use formats::host::HostFacts;
use juju::status::Status;
use juju::{ManualHost, Model};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tools::ssh::{Exit, HostKey, Login};

use super::host::Host;
use super::scripts::ApiProxy;
use super::{find_machine_model, scripts, waiting};
use crate::engine::{Claim, Interruption, Operation, Planned, Step, Update, Workflow};
use crate::failure::{Failure, Reason};
use crate::inventory::models::{FoundModel, NamedModel};
use crate::proto::{EnrolMachineResult, MachineStatus, Outcome, outcome};
use crate::readiness::WaitSettings;
use crate::workflows::Context;

const ADD: &str = "add machine";
const INSTALL: &str = "install agent";
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(10);

pub struct EnrolMachine;

pub struct EnrolMachineRequest {
    pub model: NamedModel,
    pub login: Login,
    pub api_proxy: Option<ApiProxy>,
    pub skip_package_updates: bool,
    pub wait: WaitSettings,
}

#[derive(Serialize, Deserialize)]
pub struct Plan {
    model: FoundModel,
    /// The login requires `host_key`, even if the request allowed trust on first use.
    login: Login,
    host_key: HostKey,
    facts: HostFacts,
    token: String,
    proxy_rules: Vec<String>,
    skip_package_updates: bool,
    wait: WaitSettings,
}

impl Workflow<Context> for EnrolMachine {
    const KIND: &'static str = "EnrolMachine";
    type Request = EnrolMachineRequest;
    type Plan = Plan;

    /// A host has one agent, whatever the model.
    fn claim(_: &Context, request: &EnrolMachineRequest) -> Result<Claim, Failure> {
        let Login { host, port, .. } = &request.login;
        let lock = format!("host {host} on port {port}");
        Ok(Claim::on(host).locking(lock))
    }

    async fn plan(
        context: &Context,
        _: &str,
        request: Self::Request,
    ) -> Result<Planned<Plan>, Failure> {
        let EnrolMachineRequest { model, mut login, api_proxy, skip_package_updates, wait } =
            request;
        let (model, status) = find_machine_model(&context.controllers, &model).await?;
        let exists = |how: String| {
            Reason::MachineExists.because(format!("host {} {how}", login.host)).in_field("host")
        };
        if let Some(id) = machine_of(&status, &login.host) {
            return Err(
                exists(format!("is machine {id} of this model already")).with("machine", id)
            );
        }
        let endpoints = context.controllers.get(&model.controller)?.endpoints();
        let proxy_rules = api_proxy.map(|proxy| proxy.rules(&endpoints));
        if proxy_rules.as_ref().is_some_and(Vec::is_empty) {
            let problem = "the controller has no IP address of that family to divert";
            return Err(Failure::invalid_field("api_proxy", problem));
        }

        let host = Host::connect(&login).await?;
        let facts = host.survey().await?;
        if facts.has_agent {
            let remedy = "remove it from its model, or run /sbin/remove-juju-services on it";
            return Err(exists(format!("has a Juju agent already; {remedy}")));
        }
        if api_proxy.is_some() && !facts.has_iptables {
            let message = format!("host {} needs iptables to use a proxy; install it", login.host);
            return Err(Reason::HostUnsuitable.because(message).in_field("api_proxy"));
        }
        let host_key = host.session.host_key.clone();
        drop(host);
        login.host_key = Some(host_key.clone());
        let (token, proxy_rules) =
            (uuid::Uuid::new_v4().to_string(), proxy_rules.unwrap_or_default());
        let lock = model.lock_on(&format!("host {}", login.host));
        Ok(Planned::locking(
            [lock],
            Plan { model, login, host_key, facts, token, proxy_rules, skip_package_updates, wait },
        ))
    }

    async fn run(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
    ) -> Result<Outcome, Failure> {
        let enrolment =
            Enrolment { operation, plan, model: plan.model.open(&context.controllers)? };
        let machine = match enrolment.enrol().await {
            Ok(machine) => machine,
            Err(failure) => return Err(enrolment.give_up(failure).await),
        };
        let result = EnrolMachineResult {
            machine: Some(machine),
            host_key: plan.host_key.clone().into(),
            host_key_fingerprint: plan.host_key.fingerprint(),
        };
        Ok(outcome::Result::EnrolMachine(result.into()).into())
    }

    async fn interrupted(
        context: &Context,
        operation: &Operation,
        plan: &Plan,
        _: Interruption,
        failure: Failure,
    ) -> Outcome {
        match plan.model.open(&context.controllers) {
            Ok(model) => Enrolment { operation, plan, model }.give_up(failure).await.into(),
            Err(_) => failure.into(),
        }
    }
}

struct Enrolment<'a> {
    operation: &'a Operation,
    plan: &'a Plan,
    model: Arc<Model>,
}

impl Enrolment<'_> {
    async fn enrol(&self) -> Result<MachineStatus, Failure> {
        let Self { operation, plan, model } = self;
        if let Step::<()>::Fresh = operation.step(INSTALL) {
            self.install().await?;
        }
        let id = self.add().await?;
        self.say(format!("waiting for the agent of machine {id} to start")).await;
        if let Step::Done(()) = operation.step(INSTALL) {
            return waiting::until_started(operation, model, &id, &plan.wait).await;
        }
        // The script may have worked, or be running still, so it is not run again.
        let wait = WaitSettings { skip: false, ..plan.wait.clone() };
        let started =
            timeout(wait.error_grace, waiting::until_started(operation, model, &id, &wait));
        started.await.unwrap_or_else(|_| {
            let message = format!(
                "the agent's installation was cut off before its end was seen, and no agent \
                 started in {:?}",
                wait.error_grace
            );
            Err(Reason::OutcomeUnknown.because(message))
        })
    }

    /// Installs the agent. The step stays intended if the script's exit status never arrives.
    async fn install(&self) -> Result<(), Failure> {
        let Self { operation, plan, model } = self;
        let Plan { login, host_key, facts, .. } = plan;
        // Add the machine first, so that a refusal from Juju leaves the host untouched.
        let (id, manual) = (self.add().await?, self.manual_host());
        let key = host_key.fingerprint();
        self.say(format!("preparing host {} ({}, key {key})", login.host, facts.base)).await;
        let host = Host::reconnect(operation, login).await?;
        let script = scripts::preparation(&host.session.public_key, &plan.proxy_rules);
        operation
            .shield(host.run(Some(operation), &script))
            .await?
            .check("the host's preparation")?;

        self.say(format!("installing the agent of machine {id}")).await;
        let fetch = || model.provisioning_script(&id, &manual, plan.skip_package_updates);
        let script = operation.retry_write(fetch).await?;
        // Connect again, since a controller outage may have outlasted the SSH session.
        let host = Host::reconnect(operation, login).await?;
        operation.shield(operation.commit(Update::new().intend(INSTALL))).await;
        let ending = host.run(Some(operation), script.expose_secret()).await?;
        if ending.exit != Exit::Unknown {
            ending.check("the agent's installation")?;
            operation.commit(Update::new().done(INSTALL, &())).await;
        }
        Ok(())
    }

    async fn add(&self) -> Result<String, Failure> {
        let host = self.manual_host();
        let add = || self.model.add_manual_machine(&host);
        Ok(self.operation.reconcile(ADD, || self.look(), add).await?)
    }

    async fn look(&self) -> Result<Option<String>, juju::Error> {
        Ok(machine_of(&*self.model.status().await?, &self.plan.login.host))
    }

    /// Removes the machine if it was added. That needs force, as no agent is there to finish the
    /// removal.
    async fn give_up(&self, failure: Failure) -> Failure {
        let Self { operation, plan, model } = self;
        let remove = async {
            let added = match operation.step(ADD) {
                Step::Fresh => None,
                Step::Intended => operation.retry_read(|| self.look()).await?,
                Step::Done(id) => Some(id),
            };
            let Some(id) = added else { return Ok("No machine was added".to_owned()) };
            operation.retry_write(|| model.destroy_machine(&id, true)).await?;
            // Juju has accepted the removal, so a slow one is not a failure.
            let gone = waiting::until_gone(operation, model, std::slice::from_ref(&id));
            let is_gone = matches!(timeout(CLEAN_UP_LIMIT / 2, gone).await, Ok(Ok(())));
            let fate = if is_gone { "was removed" } else { "is being removed" };
            Ok::<_, Failure>(format!("Machine {id} {fate}; what was done to the host stays"))
        };
        let stays = |why: &str| {
            let host = &plan.login.host;
            format!("The machine of host {host} could not be removed ({why}); remove it with force")
        };
        failure.noting(match timeout(CLEAN_UP_LIMIT, remove).await {
            Ok(Ok(note)) => note,
            Ok(Err(refusal)) => stays(&refusal.message),
            Err(_) => stays("the controller did not answer"),
        })
    }

    fn manual_host(&self) -> ManualHost<'_> {
        let Plan { login, facts, token, .. } = self.plan;
        ManualHost { address: &login.host, facts, token }
    }

    async fn say(&self, headline: String) {
        self.operation.commit(Update::new().headline(headline)).await;
    }
}

fn machine_of(status: &Status, host: &str) -> Option<String> {
    let found = status.machines.iter().find(|(_, machine)| machine.manual_host() == Some(host));
    found.map(|(id, _)| id.clone())
}
