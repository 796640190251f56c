//! A request that starts no operation, which is sent when it is awaited.

use futures_util::future::BoxFuture;

use crate::error::Result;

/// A request that can name a controller.
pub trait OnController {
    /// The controller's name.
    fn controller_mut(&mut self) -> &mut String;
}

/// A call that has not been made. Awaiting it sends the request `R`, and gives a `T`.
#[must_use = "nothing is sent until it is awaited"]
pub struct Query<R, T> {
    request: Result<R>,
    send: Box<dyn FnOnce(R) -> BoxFuture<'static, Result<T>> + Send>,
}

impl<R, T> Query<R, T> {
    pub(crate) fn new<F>(request: Result<R>, send: impl FnOnce(R) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        Self { request, send: Box::new(|request| Box::pin(send(request))) }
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
}

impl<R: Send + 'static, T: 'static> IntoFuture for Query<R, T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { (self.send)(self.request?).await })
    }
}
