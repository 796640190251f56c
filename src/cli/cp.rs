//! `charmline cp`

use std::fs::Permissions;
use std::io::stdout;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use formats::names;
use futures::{StreamExt, future, stream};
use tokio::fs::File;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use tonic::Streaming;

use super::client::{Client, explain};
use super::flags::{ClientFlags, ControllerFlag};
use crate::proto::{DownloadFileRequest, DownloadFileResponse, UploadFileRequest};

const CHUNK_BYTES: usize = 256 << 10;
const EXAMPLES: &str = "\
Examples:
  charmline cp shop ./dump.sql ledger/0:/tmp/
  charmline cp shop ledger/leader:/var/log/ledger.log .
  charmline cp shop web/0:/srv/app.conf - --container app";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The model, as NAME or OWNER/NAME. An instance's model has the instance's name
    model: String,
    /// The file: here, or as UNIT:PATH or MACHINE:PATH
    source: String,
    /// The file or folder to copy it to, on the other side; - is standard output
    destination: String,
    /// On Kubernetes, the workload container [default: the charm's own]
    #[arg(long, value_name = "NAME")]
    container: Option<String>,
    /// The permission bits to give it, in octal [default: 600 here; there, those of the file that it replaces, or 644]
    #[arg(long, value_parser = |text: &str| u32::from_str_radix(text, 8), value_name = "MODE")]
    mode: Option<u32>,
    #[command(flatten)]
    controller: ControllerFlag,
    #[command(flatten)]
    client: ClientFlags,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (source, destination) = (&*args.source, &*args.destination);
    let client = Client::connect(args.client).await?;
    let file = |(target, path): (&str, &str)| DownloadFileRequest {
        controller: args.controller.controller,
        model: args.model,
        target: target.to_owned(),
        container: args.container.unwrap_or_default(),
        path: path.to_owned(),
    };
    let copy = async {
        match (remote(source), remote(destination)) {
            (None, Some(to)) => upload(&client, Path::new(source), file(to), args.mode).await,
            (Some(from), None) => {
                download(&client, file(from), destination.into(), args.mode).await
            }
            _ => bail!("write exactly one side as UNIT:PATH, as in db/0:/tmp/dump.sql"),
        }
    };
    let Some(limit) = client.timeout else { return copy.await };
    tokio::time::timeout(limit, copy)
        .await
        .ok()
        .with_context(|| format!("the copy took over {limit:?}"))?
}

fn remote(side: &str) -> Option<(&str, &str)> {
    side.split_once(':').filter(|(target, _)| {
        names::check_unit_or_leader(target).or(names::check_machine(target)).is_ok()
    })
}

async fn upload(
    client: &Client,
    source: &Path,
    to: DownloadFileRequest,
    mode: Option<u32>,
) -> anyhow::Result<()> {
    let DownloadFileRequest { controller, model, target, container, mut path } = to;
    let cannot_read = || format!("cannot read {}", source.display());
    let metadata = tokio::fs::metadata(source).await.with_context(cannot_read)?;
    ensure!(
        metadata.is_file(),
        "{} is not a regular file; pack a folder with tar first",
        source.display()
    );
    if path.ends_with('/') {
        path += &source.file_name().unwrap_or_default().to_string_lossy();
    }
    let file = File::open(source).await.with_context(cannot_read)?;
    let first = UploadFileRequest {
        controller,
        model,
        target,
        container,
        path,
        size: metadata.len(),
        mode,
        ..Default::default()
    };
    // The server refuses a file that is not read to its end, as its size is then wrong.
    let chunks = ReaderStream::with_capacity(file, CHUNK_BYTES)
        .filter_map(|chunk| future::ready(chunk.ok()));
    let parts = stream::iter([first])
        .chain(chunks.map(|chunk| UploadFileRequest { chunk, ..Default::default() }));
    client.units().upload_file(parts).await.map(drop).map_err(explain)
}

async fn download(
    client: &Client,
    from: DownloadFileRequest,
    mut destination: PathBuf,
    mode: Option<u32>,
) -> anyhow::Result<()> {
    if destination.is_dir() {
        destination.push(Path::new(&from.path).file_name().unwrap_or_default());
    }
    let chunks = client.units().download_file(from).await.map_err(explain)?.into_inner();
    let cannot_write = || format!("cannot write {}", destination.display());
    if destination == Path::new("-") {
        return receive(chunks, File::from_std(stdout().as_fd().try_clone_to_owned()?.into()))
            .await;
    } else if destination.exists() && !destination.is_file() {
        return receive(chunks, File::create(&destination).await.with_context(cannot_write)?).await;
    }
    // The file is replaced only once all of it has come.
    let folder = std::path::absolute(&destination)?.with_file_name("");
    let (file, part) =
        tempfile::NamedTempFile::new_in(folder).with_context(cannot_write)?.into_parts();
    mode.map_or(Ok(()), |mode| file.set_permissions(Permissions::from_mode(mode)))?;
    receive(chunks, File::from_std(file)).await?;
    part.persist(&destination).with_context(cannot_write)
}

async fn receive(
    mut chunks: Streaming<DownloadFileResponse>,
    mut sink: impl AsyncWrite + Unpin,
) -> anyhow::Result<()> {
    while let Some(part) = chunks.message().await.map_err(explain)? {
        sink.write_all(&part.chunk).await.context("cannot write the file")?;
    }
    sink.flush().await.context("cannot write the file")
}
