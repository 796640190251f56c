//! Reads streams that are not an operation's.

use serde_json::Value;
use tonic::Streaming;

use super::in_time;

/// Reads up to the next message whose JSON contains `text`.
pub async fn until(stream: &mut Streaming<Value>, text: &str) -> Value {
    in_time(text, async {
        loop {
            let message = stream.message().await.unwrap().expect(text);
            if message.to_string().contains(text) {
                return message;
            }
        }
    })
    .await
}

/// Reads a stream that must end with an error.
pub async fn end_of(stream: &mut Streaming<Value>) -> tonic::Status {
    in_time("the stream's end", async {
        loop {
            match stream.message().await {
                Ok(message) => assert!(message.is_some(), "it ended with OK"),
                Err(status) => return status,
            }
        }
    })
    .await
}
