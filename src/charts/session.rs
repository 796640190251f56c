//! One run of Helm, of which the operation decides every write.

use std::sync::Arc;
use std::time::Duration;

use formats::chart::release::Release;
use formats::shorten;
use http::Method;
use kubernetes::gate::{Address, Answer, Gate, Mishap, Write};
use kubernetes::releases;
use serde_json::Value;
use tokio::sync::SemaphorePermit;
use tokio::time::{Instant, timeout_at};
use tools::helm::{Command, Ending, Helm, Run, Verb};

use super::remote::{self, Placed, Remote};
use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};
use crate::readiness::{self, Until};
use crate::redaction::Redactor;

/// How long Helm may go without a write, which is how long a chart may take to render.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);
const MAX_ATTEMPTS: usize = 5;
const MAX_MESSAGE_BYTES: usize = 2000;

/// Dropping this kills Helm, and closes its way to the cluster.
pub struct Session<'a> {
    helm: &'a Helm,
    operation: &'a Operation,
    remote: &'a Remote<'a>,
    gate: Gate,
    run: Run,
    turn: Option<SemaphorePermit<'a>>,
    pub redactor: Arc<Redactor>,
}

/// The revision that Helm has rendered, and is waiting to store.
pub struct Proposal {
    pub write: Write,
    pub release: Release,
    /// The objects of the chart's `crds/` that the cluster did not have.
    pub definitions: Vec<Address>,
}

/// Why a run of Helm did not do its work.
pub enum Stop {
    /// It was killed or lost the cluster, so another run may succeed.
    Cut(Failure),
    Failed(Failure),
}

impl<E: Into<Failure>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Runs `attempt` again if it is cut. Its session has been dropped by then, so that Helm has gone.
pub async fn persist<T, F>(operation: &Operation, attempt: impl Fn() -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Stop>>,
{
    let mut attempts = 1;
    loop {
        match attempt().await {
            Ok(done) => return Ok(done),
            Err(Stop::Cut(cause)) if attempts < MAX_ATTEMPTS => {
                operation.commit(Update::new().warn(format!("{cause}; running it again"))).await;
            }
            Err(Stop::Cut(failure) | Stop::Failed(failure)) => return Err(failure),
        }
        attempts += 1;
    }
}

pub async fn require_helm(helm: &Helm) -> Result<(), Failure> {
    helm.check().await.map_err(|problem| {
        Reason::ToolUnusable.because(format!(
            "charts need Helm 4 on the server, and {problem}; install it (conda-forge has it as \
             kubernetes-helm) on PATH, or name it with --helm"
        ))
    })
}

impl<'a> Session<'a> {
    pub async fn start(
        helm: &'a Helm,
        operation: &'a Operation,
        remote: &'a Remote<'a>,
        verb: Verb,
        redactor: Arc<Redactor>,
    ) -> Result<Self, Failure> {
        require_helm(helm).await?;
        let (turn, limits) = (helm.turn().await, remote.limits.clone());
        let gate = Gate::open(remote.cluster.clone(), move |namespace| limits.allow(namespace));
        let gate = gate.await.map_err(unusable)?;
        let (release, namespace) = (&remote.place.release, &remote.place.namespace);
        let run = helm.start(Command { release, namespace, server: &gate.url, verb }).await;
        Ok(Self { helm, operation, remote, gate, run: run.map_err(unusable)?, turn, redactor })
    }

    /// Lets Helm work until it would store its revision. A dry run lets no write through.
    pub async fn proposal(&mut self, is_dry_run: bool) -> Result<Proposal, Stop> {
        let mut definitions = Vec::new();
        while let Some(write) = self.next_write().await? {
            let Address { group, plural, .. } = &write.address;
            match (write.method(), group.is_empty() && plural == "secrets") {
                (&Method::POST, true) => {
                    self.turn = None;
                    let release = releases::proposed(write.body().clone()).await?;
                    return Ok(Proposal { write, release, definitions });
                }
                // Helm marks the record of an uninstalled release as superseded.
                (&Method::PUT, true) if is_dry_run => write.feign(),
                (&Method::PUT, true) => self.operation.shield(async { write.pass() }).await,
                (&Method::PATCH, _) => definitions.extend(self.define(write, is_dry_run).await?),
                _ => {}
            }
        }
        Err(Reason::ToolFailed.because("Helm ended without making a revision").into())
    }

    /// Lets Helm work to its end. It deletes storage only if `destroy_storage` is set.
    pub async fn finish(mut self, destroy_storage: bool) -> Result<(), Stop> {
        while let Some(write) = self.next_write().await? {
            if write.method() == Method::DELETE
                && !self.may_delete(&Placed::at(&write.address), destroy_storage).await?
            {
                write.answer(Answer::not_found());
            } else {
                self.operation.shield(async { write.pass() }).await;
            }
        }
        Ok(())
    }

    /// Helm goes by the manifest alone, and the object may have changed hands since.
    async fn may_delete(&self, placed: &Placed, destroy_storage: bool) -> Result<bool, Failure> {
        let is_free = |live: Value| self.remote.owns(&live) && !self.remote.spares(&live);
        Ok((destroy_storage || !placed.is_storage())
            && self.remote.live(placed).await?.is_some_and(is_free))
    }

    /// Makes an object of `crds/` unless it exists. Helm would overwrite it, whoever else uses it.
    async fn define(&self, write: Write, is_dry_run: bool) -> Result<Option<Address>, Failure> {
        let address = write.address.clone();
        if !self.remote.limits.allow(None) {
            return Err(remote::outside_limits(address));
        }
        let placed = Placed::at(&address);
        let exists = self.remote.live(&placed).await?.is_some();
        if exists || is_dry_run {
            write.feign();
            return Ok((!exists).then_some(address));
        }
        let answer = self.operation.shield(write.make()).await;
        if answer.status().is_success() && address.plural == "customresourcedefinitions" {
            let site = self.remote.site(self.redactor.clone());
            let served = [self.remote.target(&placed, Until::Ready)];
            readiness::wait_for_objects(self.operation, &site, &served).await?;
        }
        write.answer(answer);
        Ok(Some(address))
    }

    /// `None` once Helm has succeeded.
    async fn next_write(&mut self) -> Result<Option<Write>, Stop> {
        self.operation.note_activity();
        let ended = tokio::select! {
            biased;
            ended = timeout_at(Instant::now() + SILENCE_LIMIT, self.run.end()) => ended,
            Some(write) = self.gate.next_write() => return Ok(Some(write)),
        };
        let silent = |_| {
            Reason::LimitExceeded.because(format!(
                "Helm did nothing for {SILENCE_LIMIT:?}; look for an endless loop in the chart"
            ))
        };
        Err(match (ended.map_err(silent)?.map_err(unusable)?, self.gate.take_mishap()) {
            (Ending::Succeeded, _) => return Ok(None),
            (Ending::Killed(exit), _) => {
                Stop::Cut(Reason::ToolFailed.because(format!("Helm {exit}")))
            }
            (Ending::OutOfMemory, _) => Stop::Failed(Reason::LimitExceeded.because(format!(
                "the chart needs more memory than Helm's limit of {} MiB (--helm-memory-mib)",
                self.helm.memory_mib
            ))),
            // Helm looks an unknown kind up among the definitions, and the chart did not ask for that.
            (Ending::Failed(said), Some(Mishap::OutsideLimits(address)))
                if address.plural != "customresourcedefinitions"
                    || address.name.is_some()
                    || said.contains("lookup") =>
            {
                remote::outside_limits(address).into()
            }
            (Ending::Failed(_), Some(Mishap::Outage(error))) if error.is_transient() => {
                Stop::Cut(error.into())
            }
            (Ending::Failed(said), _) => {
                let said = self.redactor.mask(&said.replace(&self.gate.url, ""));
                let message = format!("Helm failed: {}", shorten(&said, MAX_MESSAGE_BYTES));
                Reason::ToolFailed.because(message).into()
            }
        })
    }
}

fn unusable(error: std::io::Error) -> Failure {
    Reason::ToolUnusable.because(format!("cannot run Helm: {error}"))
}
