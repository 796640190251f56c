//! One operation's use of another, which takes its own locks and keeps its own journal.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use tokio::time::sleep;

use super::{Engine, Limits, Operation, Submission, Update, Watched, Workflow};
use crate::caller::{Caller, Visit};
use crate::failure::{Code, Failure};
use crate::proto::Progress;
use crate::proto::operation_event::Body;

const OUTAGE_PAUSE: Duration = Duration::from_secs(1);

impl Engine {
    /// Runs a request as an operation of its own, within `parent`'s deadline, and shows its
    /// headline as the progress of `subject`. A repeat follows the same operation.
    pub async fn delegate<W: Workflow<Request: Clone>>(
        self: &Arc<Self>,
        parent: &Operation,
        subject: &str,
        workflow: &Arc<W>,
        request: W::Request,
    ) -> Result<(), Failure> {
        // Said first, so that `recall` knows of the operation however soon it comes.
        report(parent, subject, format!("starting {}", W::KIND), true).await;
        let ended = loop {
            match self.submit_and_follow(parent, subject, workflow, request.clone()).await {
                Err(outage) if outage.reason.code() == Code::Unavailable => {
                    report(parent, subject, outage.message, true).await;
                    sleep(OUTAGE_PAUSE).await;
                }
                ended => break ended.flatten(),
            }
        };
        let word = if ended.is_ok() { "succeeded" } else { "failed" };
        report(parent, subject, format!("{} {word}", W::KIND), false).await;
        ended
    }

    /// The inner error is the operation's own.
    async fn submit_and_follow<W: Workflow>(
        self: &Arc<Self>,
        parent: &Operation,
        subject: &str,
        workflow: &Arc<W>,
        request: W::Request,
    ) -> Result<Result<(), Failure>, Failure> {
        let submission = Submission {
            caller: caller(parent),
            request_id: Some(subject.to_owned()),
            request_digest: Vec::new(),
            limits: Limits { timeout: parent.time_left(), progress_timeout: None },
        };
        // The parent's caller was checked. This visit only gathers the new operation's scope.
        let visit = Visit::new(Caller::unlimited(caller(parent)));
        let id = visit.run(self.submit(workflow, submission, request)).await?;
        report(parent, subject, format!("{} is running as operation {id}", W::KIND), true).await;

        let mut events = pin!(self.watch(&id, 0).await?);
        while let Some(watched) = events.try_next().await? {
            match watched {
                Watched::Event(event) => {
                    if let Some(Body::Progress(progress)) = event.body
                        && progress.subject.is_empty()
                    {
                        parent.heard();
                        report(parent, subject, progress.message, true).await;
                    }
                }
                Watched::Ended(Some(error)) => {
                    let note = format!("That ended operation {id}, the {} of {subject}", W::KIND);
                    return Ok(Err(Failure::from(error).noting(note)));
                }
                Watched::Ended(None) => parent.heard(),
            }
        }
        Ok(Ok(()))
    }

    /// Cancels whatever `parent` has delegated and is still waiting for.
    pub async fn recall(self: &Arc<Self>, parent: &Operation) -> Result<(), Failure> {
        for subject in parent.pending_subjects() {
            if let Some(row) = self.store.operation_for_request(&caller(parent), &subject).await? {
                self.cancel(&row.id).await?;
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
    format!("operation {}", parent.id())
}
