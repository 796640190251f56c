//! One operation's use of another, which takes its own locks and keeps its own journal.

use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use tokio::time::sleep;

use super::{Limits, Operation, Submission, Update, Watched, Workflow};
use crate::caller::{CallContext, Caller};
use crate::failure::{Code, Failure};
use crate::proto::Progress;
use crate::proto::operation_event::Body;

const OUTAGE_PAUSE: Duration = Duration::from_secs(1);
/// A child is stored with its parent as its caller.
const PARENT_PREFIX: &str = "operation ";

impl Operation {
    /// Runs a request as a child operation, within this operation's deadline, and shows the child's
    /// headline as the progress of `subject`. A retry follows the same child.
    pub async fn delegate<W: Workflow<C, Request: Clone>, C: Sync + 'static>(
        &self,
        context: &C,
        subject: &str,
        request: W::Request,
    ) -> Result<(), Failure> {
        // Report the subject first, so that `cancel_children` can find the child however early it is called.
        report(self, subject, format!("starting {}", W::KIND), true).await;
        let ended = loop {
            match self.submit_and_follow::<W, C>(context, subject, request.clone()).await {
                Err(outage) if outage.reason.code() == Code::Unavailable => {
                    report(self, subject, outage.message, true).await;
                    sleep(OUTAGE_PAUSE).await;
                }
                ended => break ended.flatten(),
            }
        };
        let word = if ended.is_ok() { "succeeded" } else { "failed" };
        report(self, subject, format!("{} {word}", W::KIND), false).await;
        ended
    }

    /// The outer error is a failure to submit or watch. The inner error is the child's own failure.
    async fn submit_and_follow<W: Workflow<C>, C: Sync + 'static>(
        &self,
        context: &C,
        subject: &str,
        request: W::Request,
    ) -> Result<Result<(), Failure>, Failure> {
        let submission = Submission {
            caller: caller(self),
            request_id: Some(subject.to_owned()),
            request_digest: Vec::new(),
            limits: Limits { timeout: self.time_left(), progress_timeout: None },
            is_delegated: true,
        };
        // The parent's caller was checked. This context only gathers the new operation's scopes.
        let call = CallContext::new(Caller::unlimited(caller(self)));
        let child = call.run(self.engine.submit::<W, C>(context, submission, request)).await?;
        let id = child.operation_id().to_owned();
        report(self, subject, format!("{} is running as operation {id}", W::KIND), true).await;

        let mut events = pin!(child.events());
        while let Some(watched) = events.try_next().await? {
            match watched {
                Watched::Event(event) => match event.body {
                    Some(Body::Progress(progress)) if progress.subject.is_empty() => {
                        self.note_activity();
                        report(self, subject, progress.message, true).await;
                    }
                    Some(Body::Progress(_) | Body::Log(_)) => self.note_activity(),
                    _ => {}
                },
                Watched::Ended(Some(error)) => {
                    let note = format!("That ended operation {id}, the {} of {subject}", W::KIND);
                    return Ok(Err(Failure::from(error).noting(note)));
                }
                Watched::Ended(None) => self.note_activity(),
            }
        }
        Ok(Ok(()))
    }

    /// Cancels whatever this operation has delegated and is still waiting for.
    pub async fn cancel_children(&self) -> Result<(), Failure> {
        for subject in self.pending_subjects() {
            if let Some(row) =
                self.engine.store.operation_for_request(&caller(self), &subject).await?
            {
                self.engine.cancel(&row.id).await?;
            }
        }
        Ok(())
    }
}

async fn report(parent: &Operation, subject: &str, message: String, pending: bool) {
    let progress = Progress { subject: subject.to_owned(), message, pending, detail: None };
    parent.commit(Update::new().progress([progress])).await;
}

fn caller(parent: &Operation) -> String {
    format!("{PARENT_PREFIX}{}", parent.id())
}

pub(super) fn parent_of(caller: &str) -> Option<&str> {
    caller.strip_prefix(PARENT_PREFIX)
}
