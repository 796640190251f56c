//! The one session that all calls to a controller, or to a model, share.
//!
//! A closed session is replaced at the next call. The link retries only reads, and only once: it
//! never resends a call that changes something.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use super::access::Access;
use super::doubts::RetryWindow;
use super::session::Session;
use super::wire::Method;
use super::{Error, Refusal};

type Opening = Shared<BoxFuture<'static, Result<Arc<Session>, Error>>>;

pub struct SharedSession {
    access: Arc<Access>,
    path: String,
    /// Callers who arrive while a session is opening share the result, instead of dialling in turn.
    latest: Mutex<Option<Opening>>,
    doubts: RetryWindow,
}

impl SharedSession {
    pub fn new(access: Arc<Access>, path: String) -> Self {
        Self { access, path, latest: Mutex::default(), doubts: RetryWindow::default() }
    }

    /// The open session, or else a new one.
    pub async fn session(&self) -> Result<Arc<Session>, Error> {
        let opening = {
            let mut latest = self.latest.lock();
            latest.take_if(|opening| !is_live(opening));
            latest.get_or_insert_with(|| self.open()).clone()
        };
        opening.await
    }

    /// The controller that hosts the model now, for requests outside the session, such as uploads.
    pub async fn host(&self) -> Result<Arc<Access>, Error> {
        Ok(self.session().await?.access.clone())
    }

    /// Whether a login leads to another controller than the one that was asked.
    pub async fn is_redirected(&self) -> bool {
        match self.host().await {
            Ok(host) => !Arc::ptr_eq(&host, &self.access),
            Err(error) => matches!(error, Error::MovedOutOfReach { .. }),
        }
    }

    pub async fn call<T>(&self, method: Method, params: &Value) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        self.session().await?.call(method, params).await
    }

    /// Like `call`, for a read-only call, which is safe to retry at once on a new session.
    pub async fn read<T>(&self, method: Method, params: &Value) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        self.read_with_retry_on(method, params, Refusal::is_unexplained).await
    }

    /// Like `read`, but `is_doubtful` chooses the refusals that may be transient.
    pub async fn read_with_retry_on<T>(
        &self,
        method: Method,
        params: &Value,
        is_doubtful: fn(&Refusal) -> bool,
    ) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        let began = Instant::now();
        let session = self.session().await?;
        let reply = match session.call(method, params).await {
            Err(error) if error.is_transient() && !session.is_open() => {
                self.call(method, params).await
            }
            // A session outlives its model and its user's access. Only a login says which has gone.
            Err(error) if error.is(is_doubtful) => {
                self.discard(&session);
                self.call(method, params).await
            }
            reply => reply,
        };
        let call = || format!("{} {params}", method.name);
        match reply {
            Err(Error::Refused { method, refusal }) if is_doubtful(&refusal) => {
                Err(if self.doubts.should_retry(call(), began) {
                    Error::TransientFault { method, refusal }
                } else {
                    Error::Refused { method, refusal }
                })
            }
            reply => {
                self.doubts.settle(call);
                reply
            }
        }
    }

    /// Makes the next call log in again. Calls that are under way keep the session until they end.
    fn discard(&self, session: &Arc<Session>) {
        self.latest.lock().take_if(
            |opening| matches!(opening.peek(), Some(Ok(latest)) if Arc::ptr_eq(latest, session)),
        );
    }

    fn open(&self) -> Opening {
        let (access, path) = (self.access.clone(), self.path.clone());
        let opening =
            async move { Session::open(access, &path).await.map(Arc::new) }.boxed().shared();
        // The login finishes even if every caller gives up, or the next caller would
        // get a stale error.
        tokio::spawn(opening.clone());
        opening
    }
}

fn is_live(opening: &Opening) -> bool {
    opening.peek().is_none_or(|opened| opened.as_ref().is_ok_and(|session| session.is_open()))
}
