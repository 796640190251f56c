//! `ServerService`.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status};

use super::Api;
use super::fields::{InField, non_empty};
use crate::proto::server_service_server::ServerService;
use crate::proto::{
    self, GetServerInfoRequest, GetServerInfoResponse, WatchFeedRequest, WatchFeedResponse,
};

#[tonic::async_trait]
impl ServerService for Api {
    type WatchFeedStream = BoxStream<'static, Result<WatchFeedResponse, Status>>;

    async fn get_server_info(
        &self,
        _: Request<GetServerInfoRequest>,
    ) -> Result<Response<GetServerInfoResponse>, Status> {
        Ok(Response::new(GetServerInfoResponse {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            features: proto::features().map(str::to_owned).collect(),
        }))
    }

    async fn watch_feed(
        &self,
        request: Request<WatchFeedRequest>,
    ) -> Result<Response<Self::WatchFeedStream>, Status> {
        let after = non_empty(request.into_inner().cursor).map(|cursor| cursor.parse()).transpose();
        let after =
            after.map_err(|_| "give the cursor of a message of the feed").in_field("cursor")?;
        Ok(Response::new(self.engine.watch_feed(after).await?.err_into().boxed()))
    }
}
