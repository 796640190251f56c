//! A request for an operation, which is sent when it is awaited.

use crate::features;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tonic::{Response, Status, Streaming};
use uuid::Uuid;

use crate::client::Client;
use crate::error::Result;
use crate::operation::Operation;
use crate::proto::{OperationEvent, OperationOptions, WaitOptions, outcome};
use crate::query::OnController;
use crate::values::to_duration;

pub type Opening = BoxFuture<'static, Result<Response<Streaming<OperationEvent>>, Status>>;

/// A request that starts an operation. Every such message in [`proto`](crate::proto) is one.
pub trait OperationRequest: Clone + Send + 'static {
    /// What the operation gives when it succeeds.
    type Output: 'static;

    /// The request id and limits.
    fn options_mut(&mut self) -> &mut OperationOptions;

    /// The fields that it sets and the first release lacks.
    fn features(&self) -> Vec<&'static str> {
        Vec::new()
    }

    /// Calls the request's RPC once.
    fn send(self, client: &Client) -> Opening;

    /// Picks this RPC's result out of an outcome's.
    fn output(result: outcome::Result) -> Option<Self::Output>;
}

/// A request for an operation that waits for readiness.
pub trait Waiting {
    /// What counts as ready.
    fn wait_mut(&mut self) -> &mut WaitOptions;
}

/// An operation that has not been started. Awaiting it gives the [`Operation`] once the server has
/// accepted the request, or else the refusal.
#[must_use = "nothing is sent until it is awaited"]
pub struct Call<R> {
    client: Client,
    request: Result<R>,
}

impl<R: OperationRequest> Call<R> {
    pub(crate) fn new(client: Client, request: Result<R>) -> Self {
        Self { client, request }
    }

    /// Sets any of the request's fields.
    pub fn with(mut self, change: impl FnOnce(&mut R)) -> Self {
        if let Ok(request) = &mut self.request {
            change(request);
        }
        self
    }

    /// Names the controller, for a server that knows more than one.
    pub fn controller(self, name: impl Into<String>) -> Self
    where
        R: OnController,
    {
        self.with(|request| *request.controller_mut() = name.into())
    }

    /// Says how long readiness must hold.
    pub fn settle(self, period: Duration) -> Self
    where
        R: Waiting,
    {
        self.with(|request| request.wait_mut().settle = Some(to_duration(period)))
    }

    /// The same id replays the same operation, even from another process. The default is random.
    pub fn request_id(self, id: impl Into<String>) -> Self {
        self.with(|request| request.options_mut().request_id = id.into())
    }

    /// Limits the whole operation. The default is one hour.
    pub fn timeout(self, limit: Duration) -> Self {
        self.with(|request| request.options_mut().timeout = Some(to_duration(limit)))
    }

    /// Limits the silence from the thing being watched.
    pub fn progress_timeout(self, limit: Duration) -> Self {
        self.with(|request| request.options_mut().progress_timeout = Some(to_duration(limit)))
    }

    /// Stops following after the first event. The operation goes on.
    pub fn detach(self) -> Self {
        self.with(|request| request.options_mut().detach = true)
    }

    /// Starts the operation, and waits for its result.
    pub async fn result(self) -> Result<R::Output> {
        self.await?.result().await
    }
}

impl<R: OperationRequest> IntoFuture for Call<R> {
    type Output = Result<Operation<R::Output>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let mut request = self.request?;
            let id = &mut request.options_mut().request_id;
            if id.is_empty() {
                *id = Uuid::new_v4().to_string();
            }
            features::check(&self.client, request.features()).await?;
            Operation::start(self.client, request).await
        })
    }
}
