//! Lets a call see the controllers that were registered through another replica just before it. If
//! the store fails or is slow, the call proceeds with the controllers that are already known.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use tower::Service;

use crate::inventory::controllers::Controllers;

/// The timeout for a reload. After it, the call uses the controllers that are already known.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct CatchUp<S> {
    pub inner: S,
    /// Absent if there are no other replicas.
    pub controllers: Option<Arc<Controllers>>,
}

/// The engine's callback to reload controllers for adopted operations. It returns true on success.
pub fn reloader(controllers: &Arc<Controllers>) -> impl Fn() -> BoxFuture<'static, bool> + use<> {
    let controllers = controllers.clone();
    move || {
        let controllers = controllers.clone();
        Box::pin(async move { controllers.reload().await.is_ok() })
    }
}

impl<S, B> Service<http::Request<B>> for CatchUp<S>
where
    S: Service<http::Request<B>, Future: Send> + Clone + Send + 'static,
    B: Send + 'static,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        // Watchers need no controller, and arrive in crowds when another replica stops.
        let path = request.uri().path();
        let needs_them = path.starts_with("/charmline.") && !path.ends_with("/WatchOperation");
        let controllers = self.controllers.clone().filter(|_| needs_them);
        let unready = self.inner.clone();
        let mut ready = std::mem::replace(&mut self.inner, unready);
        Box::pin(async move {
            if let Some(controllers) = controllers {
                tokio::time::timeout(RELOAD_TIMEOUT, controllers.reload()).await.ok();
            }
            ready.call(request).await
        })
    }
}
