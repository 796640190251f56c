//! One command in a pod, with streams of bytes to and from it.

use std::pin::Pin;

use bytes::{Bytes, BytesMut};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_util::task::AbortOnDropHandle;

use super::{Cluster, Error, with_timeout};

const BUFFER_BYTES: usize = 64 << 10;
const MAX_COMPLAINT_BYTES: u64 = 1000;

pub struct PodProcess {
    attached: AttachedProcess,
    stdin: Pin<Box<dyn AsyncWrite + Send>>,
    stdout: Pin<Box<dyn AsyncRead + Send>>,
    complaint: AbortOnDropHandle<Vec<u8>>,
}

impl Cluster {
    pub async fn exec(
        &self,
        namespace: &str,
        pod: &str,
        container: &str,
        arguments: &[&str],
    ) -> Result<PodProcess, Error> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let params = AttachParams::default().container(container).stdin(true);
        let params = params.max_stdin_buf_size(BUFFER_BYTES).max_stdout_buf_size(BUFFER_BYTES);
        let mut attached = with_timeout(pods.exec(pod, arguments.iter().copied(), &params)).await?;
        let (Some(stdin), Some(stdout), Some(mut stderr)) =
            (attached.stdin(), attached.stdout(), attached.stderr())
        else {
            return Err(Error::Unusable("the command has no streams".to_owned()));
        };
        let complaint = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut start = Vec::new();
            (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(&mut start).await.ok();
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
            start
        }));
        Ok(PodProcess { attached, stdin: Box::pin(stdin), stdout: Box::pin(stdout), complaint })
    }
}

impl PodProcess {
    /// Tells whether the command is still there to take input.
    pub async fn write(&mut self, chunk: Bytes) -> bool {
        self.stdin.write_all(&chunk).await.is_ok()
    }

    /// The next output, or `None` at its end.
    pub async fn read(&mut self) -> Option<Bytes> {
        let mut chunk = BytesMut::with_capacity(BUFFER_BYTES);
        self.stdout.read_buf(&mut chunk).await.ok().filter(|count| *count > 0)?;
        Some(chunk.freeze())
    }

    /// Waits for the command's end. Its input stays open, as older clusters cannot close it alone.
    pub async fn finish(mut self) -> Result<(), String> {
        while self.read().await.is_some() {}
        let status =
            futures::future::OptionFuture::from(self.attached.take_status()).await.flatten();
        let status = status.ok_or("the connection was lost")?;
        if status.status.as_deref() == Some("Success") {
            return Ok(());
        }
        let complaint = (&mut self.complaint).await.unwrap_or_default();
        Err(match String::from_utf8_lossy(&complaint).trim() {
            "" => status.message.unwrap_or_default(),
            complaint => complaint.to_owned(),
        })
    }
}

impl Drop for PodProcess {
    fn drop(&mut self) {
        self.attached.abort();
    }
}
