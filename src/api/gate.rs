//! The layer that every call passes. It authenticates the caller, checks their role, and runs the
//! handler in their [`CallContext`]. The body of a refused call is never read.

use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{FutureExt, future};
use http::{Request, Response};
use tokio::sync::watch;
use tonic::Status;
use tonic::body::Body;
use tower::{Layer, Service};

use super::audit::Audit;
use super::revocation::{self, Admission};
use super::roles::{Rule, rule_for};
use crate::access::{Directory, Peer};
use crate::caller::{CallContext, Effect, Permission};
use crate::failure::Reason;

#[derive(Clone)]
pub struct Gate(pub watch::Receiver<Arc<Directory>>);

#[derive(Clone)]
pub struct Gated<S> {
    gate: Gate,
    inner: S,
}

impl Gate {
    fn admit(
        &self,
        request: &Request<Body>,
        rule: Option<Rule>,
        audit: &mut Audit,
    ) -> Result<(CallContext, Admission), Status> {
        let peer = request.extensions().get::<Peer>();
        let peer = peer.ok_or_else(|| Reason::Internal.because("the call has no connection"))?;
        let mut directory = self.0.clone();
        let current = directory.borrow_and_update().clone();
        let (caller, proof) = current.identify(peer, request.headers())?;
        let call = CallContext::new(caller.clone());
        audit.attribute(&call, proof);
        let Some(Rule::Needs(Permission { role, .. })) = rule else {
            let message = format!("this server gives no role the RPC {}", audit.rpc());
            return Err(Status::unimplemented(message));
        };
        call.caller.require(role, audit.rpc())?;
        let (peer, headers) = (peer.clone(), request.headers().clone());
        Ok((call, Admission { directory, peer, headers, caller, proof }))
    }
}

impl<S> Layer<S> for Gate {
    type Service = Gated<S>;

    fn layer(&self, inner: S) -> Gated<S> {
        Gated { gate: self.clone(), inner }
    }
}

impl<S> Service<Request<Body>> for Gated<S>
where
    S: Service<Request<Body>, Response = Response<Body>>,
    S::Future: Send + 'static,
    S::Error: Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let rule = rule_for(request.uri().path());
        if rule == Some(Rule::Open) {
            return Box::pin(self.inner.call(request));
        }
        let is_change = matches!(rule, Some(Rule::Needs(needs)) if needs.effect != Effect::Reads);
        let mut audit = Audit::new(&request, is_change);
        match self.gate.admit(&request, rule, &mut audit) {
            Ok((call, admission)) => {
                let (answer, mut lapse) =
                    (call.run(self.inner.call(request)), admission.lapse().boxed());
                Box::pin(async {
                    // If it lapses first, the audit line says that the call was abandoned.
                    let response = tokio::select! {
                        response = answer => response?,
                        status = &mut lapse => return Ok(status.into_http()),
                    };
                    audit.close(&response);
                    Ok(revocation::until(response, lapse))
                })
            }
            Err(refusal) => {
                let response = refusal.into_http();
                audit.close(&response);
                Box::pin(future::ok(response))
            }
        }
    }
}
