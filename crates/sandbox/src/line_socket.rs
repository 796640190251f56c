//! A Unix socket that answers each line of JSON with a line of JSON.

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use super::agent::Host;
use super::error::{Error, Result};
use super::server::ACCEPT_PAUSE;

const MAX_LINE_BYTES: u64 = 8 << 20;

/// Serves until the sandbox stops. A failure is answered with `{"error": message}`.
pub fn serve<Request, Answer>(
    host: &Arc<Host>,
    path: &Path,
    answer: impl Fn(Request) -> Answer + Clone + Send + 'static,
) -> io::Result<()>
where
    Request: DeserializeOwned + Send + 'static,
    Answer: Future<Output = Result<Value>> + Send + 'static,
{
    let listener = UnixListener::bind(path)?;
    let spawner = host.clone();
    host.spawn(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => spawner.spawn(converse(stream, answer.clone())),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
        }
    });
    Ok(())
}

async fn converse<Request: DeserializeOwned, Answer: Future<Output = Result<Value>>>(
    stream: UnixStream,
    answer: impl Fn(Request) -> Answer,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let mut line = Vec::new();
        if (&mut stream).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let reply = match serde_json::from_slice(&line) {
            Ok(request) => answer(request).await,
            Err(error) => Err(Error::new(error.to_string())),
        };
        let reply = reply.unwrap_or_else(|error| json!({"error": error.message}));
        stream.write_all(format!("{reply}\n").as_bytes()).await?;
        if !line.ends_with(b"\n") {
            return Ok(());
        }
    }
}
