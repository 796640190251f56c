//! A request that the server may have admitted is sent again, and a refused one is not.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use charmline_client::proto::{CreateModelRequest, OperationEvent, OperationOptions, outcome};
use charmline_client::{Client, Code, OperationRequest};
use futures_util::future::BoxFuture;
use tonic::{Response, Status, Streaming};
use tonic_types::{ErrorDetails, StatusExt};

use crate::server::Server;

/// A request whose first tries reach the server, and are answered with `reasons` all the same.
#[derive(Clone)]
struct Doubted {
    request: CreateModelRequest,
    reasons: Arc<Mutex<Vec<&'static str>>>,
}

impl OperationRequest for Doubted {
    type Output = <CreateModelRequest as OperationRequest>::Output;

    fn options_mut(&mut self) -> &mut OperationOptions {
        self.request.options_mut()
    }

    fn send(
        self,
        client: &Client,
    ) -> BoxFuture<'static, Result<Response<Streaming<OperationEvent>>, Status>> {
        let (sent, reason) = (self.request.send(client), self.reasons.lock().unwrap().pop());
        Box::pin(async move {
            let answer = sent.await;
            let Some(reason) = reason else { return answer };
            let details = ErrorDetails::with_error_info(reason, "charmline", HashMap::new());
            Err(Status::with_error_details(Code::Unavailable, "the store failed", details))
        })
    }

    fn output(result: outcome::Result) -> Option<Self::Output> {
        CreateModelRequest::output(result)
    }
}

#[tokio::test]
async fn only_a_request_in_doubt_is_sent_again_and_it_runs_once() {
    let server = Server::start();
    let client = server.client().await;
    let create = |model: &str, reasons| {
        let request = CreateModelRequest { model: model.into(), ..Default::default() };
        client.follow(Doubted { request, reasons: Arc::new(Mutex::new(reasons)) }).result()
    };
    // A second operation would have found the model made.
    assert!(create("a", vec!["STORE_UNAVAILABLE", "ADMISSION_UNKNOWN"]).await.unwrap().created);
    let refusal = create("b", vec!["STORE_UNAVAILABLE"]).await.unwrap_err();
    assert_eq!(refusal.reason(), Some("STORE_UNAVAILABLE"));
}
