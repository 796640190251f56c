//! A gRPC client that speaks protobuf JSON, so that tests read as grpcurl's users write.

use std::collections::HashMap;
use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::Value;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status, Streaming};
use tonic_types::StatusExt;

use super::{Events, in_time};

static DESCRIPTORS: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut pool =
        DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"))[..])
            .unwrap();
    let standard = [
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    for set in standard {
        pool.decode_file_descriptor_set(set).unwrap();
    }
    pool
});

#[derive(Clone)]
pub struct Grpc(Channel, MetadataMap);

/// A status that is not OK, with its details.
#[derive(Debug)]
pub struct Refusal {
    pub code: Code,
    pub reason: String,
    pub message: String,
    pub field: Option<String>,
    pub metadata: HashMap<String, String>,
}

impl Refusal {
    #[track_caller]
    pub fn is(&self, code: Code, reason: &str) -> &Self {
        assert_eq!((self.code, self.reason.as_str()), (code, reason), "{}", self.message);
        self
    }

    #[track_caller]
    pub fn mentions(&self, parts: &[&str]) -> &Self {
        super::assert_mentions(&self.message, parts);
        self
    }
}

impl From<Status> for Refusal {
    fn from(status: Status) -> Self {
        let details = status.get_error_details();
        Self {
            code: status.code(),
            message: status.message().to_owned(),
            reason: details.error_info().map(|info| info.reason.clone()).unwrap_or_default(),
            metadata: details.error_info().map(|info| info.metadata.clone()).unwrap_or_default(),
            field: details.bad_request().map(|bad| bad.field_violations[0].field.clone()),
        }
    }
}

impl Grpc {
    pub fn to(address: &str) -> Self {
        Self::at(Endpoint::from_shared(format!("http://{address}")).unwrap())
    }

    pub fn at(endpoint: Endpoint) -> Self {
        Self(endpoint.connect_lazy(), MetadataMap::new())
    }

    /// The same connection, with one more header on each call.
    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        let mut grpc = self.clone();
        grpc.1.append(name, value.parse().unwrap());
        grpc
    }

    /// Calls any RPC by its bare name, such as `Install`, with any number of messages.
    pub async fn open(
        &self,
        rpc: &str,
        requests: Vec<Value>,
    ) -> Result<Response<Streaming<Value>>, Refusal> {
        let mut methods =
            DESCRIPTORS.services().flat_map(|service| service.methods().collect::<Vec<_>>());
        let method =
            methods.find(|method| method.name() == rpc || method.full_name() == rpc).expect(rpc);
        let path =
            format!("/{}/{}", method.parent_service().full_name(), method.name()).parse().unwrap();
        let requests = requests
            .into_iter()
            .map(|json| DynamicMessage::deserialize(method.input(), json).expect(rpc));
        let mut requests = Request::new(tokio_stream::iter(requests.collect::<Vec<_>>()));
        *requests.metadata_mut() = self.1.clone();

        let mut client =
            tonic::client::Grpc::new(self.0.clone()).max_decoding_message_size(usize::MAX);
        client.ready().await.unwrap();
        Ok(in_time(rpc, client.streaming(requests, path, Json(method.output()))).await?)
    }

    pub async fn try_call(&self, rpc: &str, requests: Vec<Value>) -> Result<Value, Refusal> {
        let mut replies = self.open(rpc, requests).await?.into_inner();
        Ok(in_time(rpc, replies.message()).await?.expect("a reply"))
    }

    pub async fn call(&self, rpc: &str, request: Value) -> Value {
        self.try_call(rpc, vec![request]).await.expect(rpc)
    }

    /// For a stream, the refusal must come before any event.
    pub async fn refusal(&self, rpc: &str, request: Value) -> Refusal {
        self.try_call(rpc, vec![request]).await.expect_err(rpc)
    }

    pub async fn start(&self, rpc: &str, request: Value) -> Events {
        let after = request["after_sequence"].as_u64().unwrap_or(0);
        Events::new(self.open(rpc, vec![request]).await.expect(rpc), after)
    }

    /// Runs an operation that must succeed, and gives its outcome.
    pub async fn succeed(&self, rpc: &str, request: Value) -> Value {
        self.start(rpc, request).await.end().await.success()
    }

    pub async fn watch(&self, id: &str, after: u64) -> Events {
        self.start("WatchOperation", serde_json::json!({"id": id, "after_sequence": after})).await
    }
}

#[derive(Clone)]
struct Json(MessageDescriptor);

impl Codec for Json {
    type Encode = DynamicMessage;
    type Decode = Value;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Json {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, item: DynamicMessage, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        item.encode(buffer).unwrap();
        Ok(())
    }
}

impl Decoder for Json {
    type Item = Value;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Value>, Status> {
        let options = SerializeOptions::new()
            .use_proto_field_name(true)
            .stringify_64_bit_integers(false)
            .skip_default_fields(false);
        let message = DynamicMessage::decode(self.0.clone(), buffer).unwrap();
        Ok(Some(message.serialize_with_options(serde_json::value::Serializer, &options).unwrap()))
    }
}

/// The names of the fields of an RPC's request.
pub fn request_fields(rpc: &str) -> Vec<String> {
    let mut methods =
        DESCRIPTORS.services().flat_map(|service| service.methods().collect::<Vec<_>>());
    let input = methods.find(|method| method.name() == rpc).expect(rpc).input();
    input.fields().map(|field| field.name().to_owned()).collect()
}

/// The names of all the service's own RPCs.
pub fn rpcs() -> Vec<String> {
    let services =
        DESCRIPTORS.services().filter(|service| service.package_name() == "charmline.v1");
    let methods = services.flat_map(|service| service.methods().collect::<Vec<_>>());
    methods.map(|method| method.name().to_owned()).collect()
}

pub fn services() -> Vec<String> {
    let own = DESCRIPTORS.services().filter(|service| service.package_name() == "charmline.v1");
    own.map(|service| service.name().to_owned()).collect()
}
