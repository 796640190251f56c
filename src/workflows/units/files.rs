//! Copying one file, a chunk at a time.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout;

use super::shell::Process;
use crate::caller;
use crate::failure::{Failure, Reason};
use crate::inventory::models::NamedModel;
use crate::workflows::Context;

const LONGEST_STALL: Duration = Duration::from_secs(60);

/// Takes a path, a size and perhaps a mode. It prints a line once it can write, and replaces the
/// file only when all of it has come. A pod's input cannot be closed, so it counts the bytes.
const WRITE: &str = r#"set -e
[ ! -d "$1" ] || { echo "it is a folder; name the file" >&2; exit 1; }
file=$1
[ ! -L "$file" ] || file=$(readlink -f "$file")
[ ! -e "$file" ] || [ -f "$file" ] || { echo "it is not a regular file" >&2; exit 1; }
part=$(mktemp "${file%/*}/.charmline.XXXXXX")
trap 'rm -f "$part"' EXIT
trap 'exit 1' HUP PIPE TERM
mode=644
if [ -e "$file" ]; then
    mode=$(stat -c %a "$file")
    chown "$(stat -c %u:%g "$file")" "$part"
fi
echo
[ "$2" = 0 ] || head -c "$2" >"$part"
[ "$(wc -c <"$part")" -eq "$2" ]
chmod "${3:-$mode}" "$part"
mv -f "$part" "$file""#;

pub struct RemoteFile {
    pub model: NamedModel,
    /// A unit, a leader or a machine.
    pub target: String,
    pub container: Option<String>,
    /// An absolute path.
    pub path: String,
}

pub struct Upload {
    file: RemoteFile,
    process: Process,
    remaining: u64,
    /// The end of the file, which waits until the caller is known to send no more.
    last_chunk: Bytes,
}

pub struct Download {
    file: RemoteFile,
    process: Process,
}

impl RemoteFile {
    async fn spawn(&self, context: &Context, command: &[&str]) -> Result<Process, Failure> {
        caller::note_target(&format!("{}:{} in {}", self.target, self.path, self.model.name));
        let model = self.model.open(&context.controllers).await?;
        let controller = context.controllers.get(&self.model.controller)?;
        context
            .shells
            .spawn(&controller, &model, &self.target, self.container.as_deref(), command)
            .await
    }

    fn failure(&self, cause: &str) -> Failure {
        Reason::CopyFailed.because(format!("cannot copy {}:{}: {cause}", self.target, self.path))
    }

    async fn in_time<T>(&self, step: impl Future<Output = T>) -> Result<T, Failure> {
        timeout(LONGEST_STALL, step)
            .await
            .map_err(|_| self.failure(&format!("nothing moved for {LONGEST_STALL:?}")))
    }

    async fn finish(&self, process: Process) -> Result<(), Failure> {
        self.in_time(process.finish()).await?.map_err(|cause| self.failure(&cause))
    }

    /// Why a process has ended too soon.
    async fn cut_short(&self, process: Process) -> Failure {
        self.finish(process).await.err().unwrap_or_else(|| self.failure("it ended too soon"))
    }
}

impl Upload {
    pub async fn begin(
        context: &Context,
        file: RemoteFile,
        size: u64,
        mode: Option<u32>,
    ) -> Result<Self, Failure> {
        let mode = mode.map(|mode| format!("{mode:o}")).unwrap_or_default();
        let command = ["sh", "-c", WRITE, "sh", &file.path, &size.to_string(), &mode];
        let mut process = file.spawn(context, &command).await?;
        if file.in_time(process.read()).await?.is_none() {
            return Err(file.cut_short(process).await);
        }
        Ok(Self { file, process, remaining: size, last_chunk: Bytes::new() })
    }

    pub async fn write(mut self, chunk: Bytes) -> Result<Self, Failure> {
        let excess = || Failure::invalid_field("size", "more bytes were sent");
        self.remaining = self.remaining.checked_sub(chunk.len() as u64).ok_or_else(excess)?;
        if chunk.is_empty() {
            return Ok(self);
        }
        let previous = std::mem::replace(&mut self.last_chunk, chunk);
        self.send(previous).await
    }

    pub async fn finish(mut self) -> Result<(), Failure> {
        if self.remaining > 0 {
            let problem = format!("{} fewer bytes were sent", self.remaining);
            return Err(Failure::invalid_field("size", problem));
        }
        let last_chunk = std::mem::take(&mut self.last_chunk);
        let Self { file, process, .. } = self.send(last_chunk).await?;
        file.finish(process).await
    }

    async fn send(mut self, chunk: Bytes) -> Result<Self, Failure> {
        if chunk.is_empty() || self.file.in_time(self.process.write(chunk)).await? {
            return Ok(self);
        }
        Err(self.file.cut_short(self.process).await)
    }
}

impl Download {
    pub async fn begin(context: &Context, file: RemoteFile) -> Result<Self, Failure> {
        Ok(Self { process: file.spawn(context, &["cat", &file.path]).await?, file })
    }

    /// The next chunk, or `None` once the whole file has been read.
    pub async fn read(mut self) -> Result<Option<(Bytes, Self)>, Failure> {
        match self.file.in_time(self.process.read()).await? {
            Some(chunk) => Ok(Some((chunk, self))),
            None => self.file.finish(self.process).await.map(|()| None),
        }
    }
}
