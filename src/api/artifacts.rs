//! `ArtifactService`.

use futures::StreamExt;
use tonic::{Request, Response, Status, Streaming};

use super::{Api, fields};
use crate::failure::{Failure, Reason};
use crate::inventory::artifacts;
use crate::inventory::artifacts::Part;
use crate::proto::artifact_service_server::ArtifactService;
use crate::proto::{
    Artifact, GetArtifactRequest, GetArtifactResponse, UploadArtifactRequest,
    UploadArtifactResponse,
};

#[tonic::async_trait]
impl ArtifactService for Api {
    async fn upload_artifact(
        &self,
        request: Request<Streaming<UploadArtifactRequest>>,
    ) -> Result<Response<UploadArtifactResponse>, Status> {
        let artifact = self.context.artifacts.receive(request.into_inner().map(part)).await?;
        Ok(Response::new(UploadArtifactResponse { artifact: Some(view(artifact)) }))
    }

    async fn get_artifact(
        &self,
        request: Request<GetArtifactRequest>,
    ) -> Result<Response<GetArtifactResponse>, Status> {
        let sha256 = fields::sha256("sha256", &request.get_ref().sha256)?;
        let artifact = self.context.artifacts.describe(&sha256).await?;
        Ok(Response::new(GetArtifactResponse { artifact: Some(view(artifact)) }))
    }
}

fn part(message: Result<UploadArtifactRequest, Status>) -> Result<Part, Failure> {
    let message = message.map_err(|status| {
        let reason = if status.code() == tonic::Code::OutOfRange {
            Reason::LimitExceeded
        } else {
            Reason::Cancelled
        };
        reason.because(format!("the upload broke off: {}", status.message()))
    })?;
    let sha256 = fields::non_empty(message.sha256).map(|text| fields::sha256("sha256", &text));
    Ok(Part { chunk: message.chunk, sha256: sha256.transpose()?, size: message.size })
}

fn view(artifact: artifacts::Artifact) -> Artifact {
    Artifact { sha256: artifact.sha256, size: artifact.size }
}
