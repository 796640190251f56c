//! The one session that all calls to a controller, or to a model, share.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Error;
use super::access::Access;
use super::session::Session;
use super::wire::Method;

type Opening = Shared<BoxFuture<'static, Result<Arc<Session>, Error>>>;

pub struct Link {
    access: Arc<Access>,
    path: String,
    /// Callers who arrive while a session is opening share its fate, instead of dialling in turn.
    latest: Mutex<Option<Opening>>,
}

impl Link {
    pub fn new(access: Arc<Access>, path: String) -> Self {
        Self { access, path, latest: Mutex::default() }
    }

    /// Whether a session is open, or is being opened.
    pub fn is_live(&self) -> bool {
        self.latest.lock().as_ref().is_some_and(is_live)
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

    /// The controller that has the model now, for what goes outside the session, such as uploads.
    pub async fn host(&self) -> Result<Arc<Access>, Error> {
        Ok(self.session().await?.access.clone())
    }

    /// Whether a login works, and at another controller than the one that was asked.
    pub async fn is_redirected(&self) -> bool {
        self.host().await.is_ok_and(|host| !Arc::ptr_eq(&host, &self.access))
    }

    pub async fn call<T>(&self, method: Method, params: &Value) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        self.session().await?.call(method, params).await
    }

    /// Like `call`, for a call that changes nothing, and so can be repeated at once if the
    /// session turns out to have died.
    pub async fn read<T>(&self, method: Method, params: &Value) -> Result<T, Error>
    where
        T: DeserializeOwned + Default + Send + 'static,
    {
        let session = self.session().await?;
        let reply = match session.call(method, params).await {
            Err(error) if error.is_transient() && !session.is_open() => {
                self.call(method, params).await
            }
            reply => reply,
        };
        reply.map_err(|error| match error {
            // A whole read that fails with no code is the controller's own trouble, such as its
            // database's. Faults in what was asked come with a code, or on an item.
            Error::Refused { method, refusal } if refusal.code.is_empty() => {
                Error::NoAnswer { method, cause: refusal.message }
            }
            other => other,
        })
    }

    fn open(&self) -> Opening {
        let (access, path) = (self.access.clone(), self.path.clone());
        let opening =
            async move { Session::open(access, &path).await.map(Arc::new) }.boxed().shared();
        // Polled to its end even if every caller gives up, or the next would get a stale failure.
        tokio::spawn(opening.clone());
        opening
    }
}

fn is_live(opening: &Opening) -> bool {
    opening.peek().is_none_or(|opened| opened.as_ref().is_ok_and(|session| session.is_open()))
}
