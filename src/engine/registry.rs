//! The one list of workflows, by which every operation is run, whether it is new or resumed.
//!
//! A workflow's types are erased here, so the rest of the engine is compiled once.

use std::marker::PhantomData;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Claim, Interruption, Operation, Planned, Workflow};
use crate::caller::Permission;
use crate::failure::{Failure, Reason};
use crate::proto::Outcome;

/// One entry of the list.
pub struct Kind<C> {
    pub name: &'static str,
    pub permission: Permission,
    load: for<'a> fn(&'a C, &[u8]) -> Loaded<'a>,
}

type Loaded<'a> = Result<Box<dyn Job + 'a>, Failure>;

impl<C: Sync> Kind<C> {
    pub const fn of<W: Workflow<C>>(permission: Permission) -> Self {
        Self { name: W::KIND, permission, load: load::<W, C> }
    }
}

/// The list, with the context that its workflows run in.
pub(super) trait Registry: Send + Sync {
    fn find(&self, kind: &str) -> Option<(&'static str, Permission)>;
    fn load(&self, kind: &str, plan: &[u8]) -> Loaded<'_>;
}

impl<C: Send + Sync> Registry for (&'static [Kind<C>], Arc<C>) {
    fn find(&self, kind: &str) -> Option<(&'static str, Permission)> {
        let (kinds, _) = self;
        kinds.iter().find(|entry| entry.name == kind).map(|entry| (entry.name, entry.permission))
    }

    fn load(&self, kind: &str, plan: &[u8]) -> Loaded<'_> {
        let (kinds, context) = self;
        let entry = kinds.iter().find(|entry| entry.name == kind).ok_or_else(|| unlisted(kind))?;
        (entry.load)(context, plan)
    }
}

pub(super) fn unlisted(kind: &str) -> Failure {
    Reason::Internal.because(format!("this server has no workflow {kind}"))
}

/// A workflow with a request that has yet to be admitted.
pub(super) trait Proposal: Send {
    fn kind(&self) -> &'static str;
    fn claim(&self) -> Result<Claim, Failure>;
    /// Gives the plan as JSON.
    fn plan<'a>(
        self: Box<Self>,
        operation_id: &'a str,
    ) -> BoxFuture<'a, Result<Planned<Vec<u8>>, Failure>>
    where
        Self: 'a;
}

/// A workflow with its plan.
pub(super) trait Job: Send + Sync {
    fn run<'a>(&'a self, operation: &'a Operation) -> BoxFuture<'a, Result<Outcome, Failure>>;
    fn interrupted<'a>(
        &'a self,
        operation: &'a Operation,
        why: Interruption,
        failure: Failure,
    ) -> BoxFuture<'a, Outcome>;
}

/// `input` is a request of workflow `W`, or a plan.
struct Typed<'a, W, C, T> {
    context: &'a C,
    input: T,
    workflow: PhantomData<fn() -> W>,
}

pub(super) fn propose<W: Workflow<C>, C: Sync + 'static>(
    context: &C,
    request: W::Request,
) -> Box<dyn Proposal + '_> {
    Box::new(Typed::<W, C, _> { context, input: request, workflow: PhantomData })
}

fn load<'a, W: Workflow<C>, C: Sync>(context: &'a C, plan: &[u8]) -> Loaded<'a> {
    // The parser's error is left out, as it may quote a secret.
    let unreadable = |_| Reason::Internal.because("the stored plan cannot be read");
    let input: W::Plan = serde_json::from_slice(plan).map_err(unreadable)?;
    Ok(Box::new(Typed::<W, C, _> { context, input, workflow: PhantomData }))
}

impl<W: Workflow<C>, C: Sync> Proposal for Typed<'_, W, C, W::Request> {
    fn kind(&self) -> &'static str {
        W::KIND
    }

    fn claim(&self) -> Result<Claim, Failure> {
        W::claim(self.context, &self.input)
    }

    fn plan<'a>(
        self: Box<Self>,
        operation_id: &'a str,
    ) -> BoxFuture<'a, Result<Planned<Vec<u8>>, Failure>>
    where
        Self: 'a,
    {
        let planning = W::plan(self.context, operation_id, self.input);
        Box::pin(async {
            let Planned { plan, locks, creates } = planning.await?;
            let plan =
                serde_json::to_vec(&plan).map_err(|error| Reason::Internal.because(error))?;
            Ok(Planned { plan, locks, creates })
        })
    }
}

impl<W: Workflow<C>, C: Sync> Job for Typed<'_, W, C, W::Plan> {
    fn run<'a>(&'a self, operation: &'a Operation) -> BoxFuture<'a, Result<Outcome, Failure>> {
        Box::pin(W::run(self.context, operation, &self.input))
    }

    fn interrupted<'a>(
        &'a self,
        operation: &'a Operation,
        why: Interruption,
        failure: Failure,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(W::interrupted(self.context, operation, &self.input, why, failure))
    }
}
