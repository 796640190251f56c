//! One API websocket: many calls at once, each answered when it is ready.

use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::Message;

use super::{Server, WebSocket};
use crate::error::{Error, Result};
use crate::facades::{self, Request, Session};
use crate::faults::CallFault;

/// Beyond this, the socket is not read until a call ends.
const MAX_CALLS_IN_FLIGHT: usize = 4096;

/// Returns when either end closes the socket or, before 4.0, when its model is removed.
pub async fn serve(server: &Arc<Server>, mut socket: WebSocket, model_uuid: Option<String>) {
    let session = Arc::new(Session::new(server.controller.clone(), model_uuid.as_deref()));
    let _close = session.closed.clone().drop_guard();
    let mut calls = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(reply) = calls.next() => {
                let Ok(Some(reply)) = reply else { return };
                if socket.send(Message::text(reply)).await.is_err() {
                    return;
                }
            }
            message = socket.next(), if calls.len() < MAX_CALLS_IN_FLIGHT => match message {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                    // A call that was read takes effect and is recorded, even if the caller leaves.
                    let answering = answer(server.clone(), session.clone(), message);
                    calls.push(server.controller.host.tasks.spawn(answering));
                }
                Some(Ok(_)) => {}
                Some(Err(_)) | None => return,
            },
            () = session.model_removed() => return,
        }
    }
}

/// Gives no reply when the socket is to close instead.
async fn answer(server: Arc<Server>, session: Arc<Session>, message: Message) -> Option<String> {
    let as_sent: Value = serde_json::from_slice(&message.into_data()).ok()?;
    let request: Request = facades::decode(&as_sent).ok()?;
    let request_id = request.request_id;
    // Request id 0 asks for an obsolete envelope that no current client can read.
    if request_id == 0 {
        return None;
    }
    let faults = &server.controller.faults;
    let name = format!("{}.{}", request.facade, request.method);
    let fault = faults.take(&name);

    let mut outcome = match &fault {
        Some(CallFault::DropRequest) => return None,
        Some(CallFault::Refuse(refusal)) => {
            if refusal.takes_effect {
                let _unreported = facades::call(session.clone(), request).await?;
            }
            match refusal.is_of_item {
                true => Ok(failed_item(&name, &refusal.error)),
                false => Err(refusal.error.clone()),
            }
        }
        _ => facades::call(session.clone(), request).await?,
    };
    if let Ok(response) = &mut outcome {
        facades::add_beside_errors(&name, server.controller.series, response);
    }
    tracing::trace!(call = name, ok = outcome.is_ok(), "answered");
    let enveloped = envelope(request_id, outcome);
    let reply = enveloped.to_string();
    if let Some(recorder) = &server.recorder {
        recorder.record(as_sent, enveloped).await;
    }

    match fault {
        Some(CallFault::DropReply) => return None,
        Some(CallFault::Hold) => {
            session.closed.run_until_cancelled(faults.hold_until_released()).await?
        }
        _ => {}
    }
    let delay = faults.delays.lock().get(&name).copied();
    if let Some(delay) = delay {
        session.closed.run_until_cancelled(tokio::time::sleep(delay)).await?;
    }
    Some(reply)
}

fn failed_item(method: &str, error: &Error) -> Value {
    let key = match method {
        "Action.EnqueueOperation" => "actions",
        "Application.DeployFromRepository" => return json!({"Results": [{"Errors": [error]}]}),
        "Charms.ResolveCharms" => "Results",
        "MachineManager.AddMachines" => "machines",
        "ModelManager.ModelStatus" => "models",
        _ => "results",
    };
    json!({key: [{"error": error}]})
}

fn envelope(request_id: u64, outcome: Result<Value>) -> Value {
    let mut reply = json!({"request-id": request_id, "response": {}});
    match outcome {
        Ok(response) => reply["response"] = response,
        Err(error) => {
            reply["error"] = error.message.into();
            if !error.code.is_empty() {
                reply["error-code"] = error.code.into();
            }
            if let Some(info) = error.info {
                reply["error-info"] = *info;
            }
        }
    }
    reply
}
