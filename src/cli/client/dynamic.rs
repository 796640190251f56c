//! Calls to an RPC that is known only by its descriptor.

use http::uri::PathAndQuery;
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor, MethodDescriptor};
use tonic::client::Grpc;
use tonic::codec::{Codec, DecodeBuf, Decoder};
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::{ProstCodec, ProstEncoder};

use super::Client;
use super::features::Checked;
use crate::proto::OperationEvent;

#[derive(Clone)]
struct Replies(MessageDescriptor);

impl Client {
    pub async fn call(
        &self,
        rpc: &MethodDescriptor,
        request: DynamicMessage,
    ) -> Result<Response<DynamicMessage>, Status> {
        self.ready().await?.unary(Request::new(request), path(rpc)?, Replies(rpc.output())).await
    }

    pub async fn start(
        &self,
        rpc: &MethodDescriptor,
        request: DynamicMessage,
    ) -> Result<Response<Streaming<OperationEvent>>, Status> {
        self.ready()
            .await?
            .server_streaming(Request::new(request), path(rpc)?, ProstCodec::default())
            .await
    }

    async fn ready(&self) -> Result<Grpc<Checked>, Status> {
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(usize::MAX);
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(grpc)
    }
}

fn path(rpc: &MethodDescriptor) -> Result<PathAndQuery, Status> {
    let path = format!("/{}/{}", rpc.parent_service().full_name(), rpc.name());
    path.parse().map_err(|_| Status::internal("the RPC has no path"))
}

impl Codec for Replies {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = ProstEncoder<DynamicMessage>;
    type Decoder = Self;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(Default::default())
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Decoder for Replies {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, source: &mut DecodeBuf<'_>) -> Result<Option<DynamicMessage>, Status> {
        let mut reply = DynamicMessage::new(self.0.clone());
        reply.merge(source).map_err(|error| Status::internal(error.to_string()))?;
        Ok(Some(reply))
    }
}
