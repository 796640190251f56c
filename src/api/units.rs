//! `UnitService`.

use std::time::Duration;

use formats::names;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::time::timeout;
use tonic::{Request, Response, Status, Streaming};

use super::Api;
use super::fields::{InField, non_empty};
use super::models::named_model;
use super::paging::Page;
use crate::failure::{Failure, Reason};
use crate::proto;
use crate::proto::unit_service_server::UnitService;
use crate::proto::{DownloadFileResponse, UploadFileRequest};
use crate::workflows::units::{self, Download, RemoteFile, Upload};

const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const MAX_PATH_BYTES: usize = 4096;
const PERMISSION_BITS: u32 = 0o7777;

#[tonic::async_trait]
impl UnitService for Api {
    type DownloadFileStream = BoxStream<'static, Result<DownloadFileResponse, Status>>;

    async fn get_unit(
        &self,
        request: Request<proto::GetUnitRequest>,
    ) -> Result<Response<proto::GetUnitResponse>, Status> {
        let proto::GetUnitRequest { controller, model, unit } = request.into_inner();
        names::check_unit_or_leader(&unit).in_field("unit")?;
        Ok(Response::new(
            units::get(&self.context, &named_model(controller, &model)?, &unit).await?,
        ))
    }

    async fn list_status_history(
        &self,
        request: Request<proto::ListStatusHistoryRequest>,
    ) -> Result<Response<proto::ListStatusHistoryResponse>, Status> {
        let proto::ListStatusHistoryRequest { controller, model, unit, limit } =
            request.into_inner();
        names::check_unit_or_leader(&unit).in_field("unit")?;
        let (model, limit) = (named_model(controller, &model)?, Page::new(limit, "")?.size);
        let statuses = units::history(&self.context, &model, &unit, limit).await?;
        Ok(Response::new(proto::ListStatusHistoryResponse { statuses }))
    }

    async fn upload_file(
        &self,
        request: Request<Streaming<UploadFileRequest>>,
    ) -> Result<Response<proto::UploadFileResponse>, Status> {
        let mut parts = request.into_inner();
        let UploadFileRequest { controller, model, target, container, path, size, mode, chunk } =
            next_part(&mut parts).await?.unwrap_or_default();
        if mode.is_some_and(|mode| mode > PERMISSION_BITS) {
            return Err(Failure::invalid_field("mode", "it has more than permission bits").into());
        }
        let file = remote_file(controller, &model, target, container, path)?;
        let mut upload = Upload::begin(&self.context, file, size, mode).await?.write(chunk).await?;
        while let Some(part) = next_part(&mut parts).await? {
            upload = upload.write(part.chunk).await?;
        }
        upload.finish().await?;
        Ok(Response::new(proto::UploadFileResponse { size }))
    }

    async fn download_file(
        &self,
        request: Request<proto::DownloadFileRequest>,
    ) -> Result<Response<Self::DownloadFileStream>, Status> {
        let proto::DownloadFileRequest { controller, model, target, container, path } =
            request.into_inner();
        let file = remote_file(controller, &model, target, container, path)?;
        let chunks =
            stream::try_unfold(Download::begin(&self.context, file).await?, Download::read);
        Ok(Response::new(chunks.map_ok(|chunk| DownloadFileResponse { chunk }).err_into().boxed()))
    }
}

async fn next_part(
    parts: &mut Streaming<UploadFileRequest>,
) -> Result<Option<UploadFileRequest>, Status> {
    let silence =
        |_| Reason::NoProgress.because(format!("nothing was sent for {LONGEST_SILENCE:?}"));
    timeout(LONGEST_SILENCE, parts.message()).await.map_err(silence)?
}

fn remote_file(
    controller: String,
    model: &str,
    target: String,
    container: String,
    path: String,
) -> Result<RemoteFile, Failure> {
    let check =
        if names::is_machine(&target) { names::check_machine } else { names::check_unit_or_leader };
    check(&target).in_field("target")?;
    if !path.starts_with('/')
        || path.ends_with('/')
        || path.contains('\0')
        || path.len() > MAX_PATH_BYTES
    {
        return Err(Failure::invalid_field(
            "path",
            "give a file's absolute path, as in /tmp/dump.sql",
        ));
    }
    Ok(RemoteFile {
        model: named_model(controller, model)?,
        target,
        container: non_empty(container),
        path,
    })
}
