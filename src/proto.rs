//! The generated `charmline.v1` types, and conversions for protobuf's well-known ones.

use std::sync::LazyLock;

use jiff::Timestamp;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor};
use prost_types::value::Kind;
use serde_json::{Map, Number, Value};

pub use self::generated::*;

#[allow(clippy::doc_lazy_continuation, clippy::large_enum_variant)]
mod generated {
    tonic::include_proto!("charmline.v1");
}

pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
/// The same with the comments, for reflection. They take several times as long to decode.
pub const COMMENTED_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/commented.bin"));

/// The RPCs and request fields that the first release lacks.
pub fn features() -> impl Iterator<Item = &'static str> {
    include_str!("../proto/features.txt").lines().filter(|line| !line.starts_with('#'))
}

/// The largest message that the server and its command line accept.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// The response header that names an operation before its first event arrives.
pub const OPERATION_ID_HEADER: &str = "charmline-operation-id";

/// The domain of every `ErrorInfo` from this service.
pub const ERROR_DOMAIN: &str = "charmline";

impl From<outcome::Result> for Outcome {
    fn from(result: outcome::Result) -> Self {
        Self { error: None, result: Some(result) }
    }
}

pub fn descriptor(full_name: &str) -> Option<MessageDescriptor> {
    static POOL: LazyLock<Option<DescriptorPool>> =
        LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).ok());
    POOL.as_ref()?.get_message_by_name(full_name)
}

/// The message in the form that can be written as JSON.
pub fn dynamic<M: prost::Name>(message: &M) -> Option<DynamicMessage> {
    DynamicMessage::decode(descriptor(&M::full_name())?, message.encode_to_vec().as_slice()).ok()
}

pub fn timestamp(time: Timestamp) -> prost_types::Timestamp {
    let unaligned =
        prost_types::Timestamp { seconds: time.as_second(), nanos: time.subsec_nanosecond() };
    unaligned.normalized()
}

pub fn from_timestamp(time: prost_types::Timestamp) -> Option<Timestamp> {
    Timestamp::new(time.seconds, time.nanos).ok()
}

/// A double holds every integer up to this one.
const EXACT_UP_TO: i64 = 1 << f64::MANTISSA_DIGITS;

pub fn to_struct(object: Map<String, Value>) -> prost_types::Struct {
    let fields = object.into_iter().map(|(key, value)| (key, to_value(value)));
    prost_types::Struct { fields: fields.collect() }
}

/// An integer that a double cannot hold becomes its decimal text.
pub fn to_value(value: Value) -> prost_types::Value {
    Into::into(match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number)
            if number.as_i128().is_some_and(|whole| whole.abs() > EXACT_UP_TO.into()) =>
        {
            Kind::StringValue(number.to_string())
        }
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(items) => {
            let values = items.into_iter().map(to_value).collect();
            Kind::ListValue(prost_types::ListValue { values })
        }
        Value::Object(object) => Kind::StructValue(to_struct(object)),
    })
}

/// Converts a `Struct`, unless it holds a NaN or an infinity, which JSON lacks.
///
/// A `Struct` has only doubles, so a whole number becomes an integer: 3, not 3.0.
pub fn from_struct(object: prost_types::Struct) -> Option<Map<String, Value>> {
    object.fields.into_iter().map(|(key, value)| Some((key, from_value(value)?))).collect()
}

pub fn from_value(value: prost_types::Value) -> Option<Value> {
    Some(match value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::NumberValue(number))
            if number.fract() == 0.0 && number.abs() < EXACT_UP_TO as f64 =>
        {
            (number as i64).into()
        }
        Some(Kind::NumberValue(number)) => Number::from_f64(number)?.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => {
            list.values.into_iter().map(from_value).collect::<Option<_>>()?
        }
        Some(Kind::StructValue(object)) => from_struct(object)?.into(),
    })
}

/// Enums whose values stand for lower-case words, as Juju and the command line write them.
pub trait Word: Sized {
    fn from_word(word: &str) -> Option<Self>;
    fn word(self) -> String;
}

macro_rules! words {
    ($($name:ident: $prefix:literal),+ $(,)?) => {$(
        impl Word for $name {
            fn from_word(word: &str) -> Option<Self> {
                let mut name = [$prefix, word].concat();
                name.make_ascii_uppercase();
                Self::from_str_name(&name).filter(|value| *value != Self::Unspecified)
            }

            fn word(self) -> String {
                self.as_str_name().trim_start_matches($prefix).to_lowercase()
            }
        }
    )+};
}

words! {
    AgentState: "AGENT_STATE_",
    ClusterState: "CLUSTER_STATE_",
    Distribution: "DISTRIBUTION_",
    InstanceState: "INSTANCE_STATE_",
    LogLevel: "LOG_LEVEL_",
    MachineState: "MACHINE_STATE_",
    OperationState: "OPERATION_STATE_",
    RevisionKind: "REVISION_KIND_",
    RevisionState: "REVISION_STATE_",
    RepositoryAuthentication: "REPOSITORY_AUTHENTICATION_",
    TaskState: "TASK_STATE_",
    TopologyState: "TOPOLOGY_STATE_",
    Verdict: "VERDICT_",
    WorkloadState: "WORKLOAD_STATE_",
}
