//! Making and deleting Juju's account in a cluster, as steps of an operation.

use std::time::Duration;

use http::StatusCode;
use kubernetes::{Credentials, Identity, JujuAccount, Part};
use tokio::time::sleep;

use crate::engine::{Operation, Update};
use crate::failure::{Failure, Reason};

const QUICKEST_POLL: Duration = Duration::from_millis(25);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

pub struct AccountSteps<'a> {
    pub operation: &'a Operation,
    pub account: JujuAccount<'a>,
}

impl AccountSteps<'_> {
    /// Makes or mends the account, and gives a token that has been seen to work.
    pub async fn ensure(&self, credentials: &Credentials) -> Result<String, Failure> {
        self.say("making Juju's service account".to_owned()).await;
        for part in Part::ALL {
            self.ensure_part(part).await?;
        }
        if let Some(token) = self.working_token(credentials).await? {
            return Ok(token);
        }
        // Kubernetes does not repair a bad token, but it puts a fresh one in a new Secret.
        self.delete(Part::Secret).await?;
        self.working_token(credentials).await?.ok_or_else(|| {
            Reason::ClusterLoginFailed.because(
                "the endpoint does not accept the token of Juju's service account; give that of \
                 the API server itself, and not of a proxy with logins of its own",
            )
        })
    }

    /// Deletes the parts that this operation made.
    pub async fn undo(&self) -> Result<(), Failure> {
        for part in Part::ALL.into_iter().rev() {
            if self.operation.has_begun(&step(part)) {
                self.delete(part).await?;
            }
        }
        Ok(())
    }

    pub async fn remove(&self) -> Result<(), Failure> {
        for part in Part::ALL.into_iter().rev() {
            self.delete(part).await?;
        }
        Ok(())
    }

    /// Applying is idempotent, so the journal need only record which parts are new.
    async fn ensure_part(&self, part: Part) -> Result<(), Failure> {
        let Self { operation, account } = self;
        if !self.has(part).await? {
            operation.commit(Update::new().intend(&step(part))).await;
        }
        Ok(operation.retry_write(|| account.apply(part)).await?)
    }

    /// Waits for a token, and gives it unless the API server refuses it.
    async fn working_token(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        let Self { operation, account } = self;
        let secret = account.describe(Part::Secret);
        self.say(format!("waiting for Kubernetes to put a token in {secret}")).await;
        let mut pauses = pauses();
        let token = loop {
            if let Some(token) = operation.retry_read(|| account.token()).await? {
                break token;
            }
            // Kubernetes deletes a Secret that was left from an earlier ServiceAccount.
            self.ensure_part(Part::Secret).await?;
            sleep(pauses()).await;
        };
        let as_juju = credentials.with_token(&token).open().await?;
        match operation.retry_read(|| as_juju.identity()).await {
            Ok(Identity::Anonymous) => Ok(None),
            Ok(_) => Ok(Some(token)),
            Err(error) if error.is(StatusCode::UNAUTHORIZED) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn delete(&self, part: Part) -> Result<(), Failure> {
        let mut pauses = pauses();
        while self.has(part).await? {
            self.say(format!("deleting {}", self.account.describe(part))).await;
            self.operation.retry_write(|| self.account.delete(part)).await?;
            sleep(pauses()).await;
        }
        self.operation.note_activity();
        Ok(())
    }

    async fn has(&self, part: Part) -> Result<bool, Failure> {
        Ok(self.operation.retry_read(|| self.account.has(part)).await?)
    }

    async fn say(&self, headline: String) {
        self.operation.commit(Update::new().headline(headline)).await;
    }
}

fn step(part: Part) -> String {
    format!("make {part:?}")
}

fn pauses() -> impl FnMut() -> Duration {
    let mut next = QUICKEST_POLL;
    move || {
        let longer = (next * 3 / 2).min(SLOWEST_POLL);
        std::mem::replace(&mut next, longer)
    }
}
