//! Copies a file to or from a unit, a chunk at a time.

use futures_util::stream::{self, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tonic::Request;

use crate::artifacts::CHUNK_BYTES;
use crate::client::Client;
use crate::error::{Error, Result};
use crate::proto::{DownloadFileRequest, UploadFileRequest, UploadFileResponse};
use crate::query::Query;
use crate::transport::ANSWER_TIMEOUT;

pub fn send(
    client: &Client,
    head: Result<UploadFileRequest>,
    content: impl AsyncRead + Unpin + Send + 'static,
    size: u64,
) -> Query<UploadFileRequest, UploadFileResponse> {
    let mut units = client.units();
    // Content that cannot be read to its end fails the server's check of the size.
    let chunks = stream::unfold(content, |mut content| async {
        let mut chunk = Vec::new();
        let read = (&mut content).take(CHUNK_BYTES).read_to_end(&mut chunk).await.ok()?;
        (read > 0)
            .then(|| (UploadFileRequest { chunk: chunk.into(), ..Default::default() }, content))
    });
    Query::new(head, move |head| async move {
        let head = UploadFileRequest { size, ..head };
        let mut request = Request::new(stream::iter([head]).chain(chunks));
        request.set_timeout(ANSWER_TIMEOUT);
        Ok(units.upload_file(request).await?.into_inner())
    })
}

/// The query gives the file's size.
pub fn receive(
    client: &Client,
    request: Result<DownloadFileRequest>,
    mut into: impl AsyncWrite + Unpin + Send + 'static,
) -> Query<DownloadFileRequest, u64> {
    let mut units = client.units();
    let unwritten = |cause| Error::invalid(format!("cannot write the file: {cause}"));
    Query::new(request, move |request| async move {
        let mut request = Request::new(request);
        request.set_timeout(ANSWER_TIMEOUT);
        let (mut parts, mut size) = (units.download_file(request).await?.into_inner(), 0);
        while let Some(part) = parts.message().await? {
            into.write_all(&part.chunk).await.map_err(unwritten)?;
            size += part.chunk.len() as u64;
        }
        into.flush().await.map_err(unwritten)?;
        Ok(size)
    })
}
