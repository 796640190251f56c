//! Bounds every name and list of a request while it is still bytes.
//!
//! Decoding can make a request a hundred times its size, and a name is repeated in events and
//! lists. So this walks the wire format first, and allocates next to nothing.

use std::collections::BTreeMap;
use std::marker::PhantomData;

use bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost::{Message, Name};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use tonic::Status;
use tonic::codec::{DecodeBuf, Decoder};
use tonic_prost::{ProstCodec, ProstEncoder};

use super::status;
use crate::proto;

const MAX_NAME_BYTES: usize = 4096;
const MAX_LIST_ITEMS: usize = 10_000;
const MAX_VALUES: usize = 250_000;
/// The decoder refuses anything deeper.
const MAX_DEPTH: usize = 100;

/// The string fields that hold documents and credentials, and not names. `value` is a map's.
const TEXTS: &[&str] = &[
    "bundle_yaml",
    "ca_certificate",
    "ca_certificates",
    "client_certificate",
    "client_key",
    "client_secret",
    "description",
    "host_key",
    "kubeconfig",
    "password",
    "private_key",
    "ssh_keys",
    "string_value",
    "token",
    "url",
    "value",
    "yaml",
];

/// The codec of every generated service.
pub struct Codec<T, U>(ProstCodec<T, U>);

pub struct BoundedDecoder<U>(PhantomData<U>);

/// A field that is past its limit, by its path from the request.
struct Excess {
    path: Vec<String>,
    problem: String,
}

impl<T, U> Default for Codec<T, U> {
    fn default() -> Self {
        Self(ProstCodec::default())
    }
}

impl<T, U> tonic::codec::Codec for Codec<T, U>
where
    T: Message + Send + 'static,
    U: Name + Default + Send + 'static,
{
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = BoundedDecoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        BoundedDecoder(PhantomData)
    }
}

impl<U: Name + Default> Decoder for BoundedDecoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        let bytes = buffer.copy_to_bytes(buffer.remaining());
        // The command line decodes replies with this too, and a small message can pass no limit.
        if U::NAME.ends_with("Request") && bytes.len() > MAX_NAME_BYTES {
            check(&U::full_name(), &bytes)?;
        }
        U::decode(bytes).map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}

fn check(type_name: &str, bytes: &[u8]) -> Result<(), Status> {
    let Some(descriptor) = proto::descriptor(type_name) else { return Ok(()) };
    walk(&descriptor, bytes, 0, &mut 0).map_err(|Excess { mut path, problem }| {
        path.reverse();
        status::of_field(&path.join("."), &problem)
    })
}

fn walk(
    message: &MessageDescriptor,
    mut bytes: &[u8],
    depth: usize,
    values: &mut usize,
) -> Result<(), Excess> {
    let mut items: BTreeMap<u32, usize> = BTreeMap::new();
    // Free-form values have no names of the API's, and only the limit for the whole.
    let is_free_form = message.package_name() == "google.protobuf";
    let is_named = !is_free_form && !message.is_map_entry();
    while !bytes.is_empty() {
        let refusal = |problem| Excess { path: Vec::new(), problem };
        let next = next_field(&mut bytes).filter(|_| depth <= MAX_DEPTH);
        let (number, content) =
            next.ok_or_else(|| refusal("it is malformed, or nested too deeply".to_owned()))?;
        *values += 1;
        let field = message.get_field(number);
        let checked = match &field {
            _ if *values > MAX_VALUES => {
                Err(refusal(format!("the request has more than the limit of {MAX_VALUES} values")))
            }
            None => Ok(()),
            Some(field) => {
                let count = items.entry(number).or_default();
                *count += if is_packed(field) { content.len().max(1) } else { 1 };
                match field.kind() {
                    _ if *count > MAX_LIST_ITEMS && !is_free_form => Err(refusal(format!(
                        "it has more than the limit of {MAX_LIST_ITEMS} items"
                    ))),
                    Kind::String
                        if content.len() > MAX_NAME_BYTES && !TEXTS.contains(&field.name()) =>
                    {
                        Err(refusal(format!(
                            "it is longer than the limit of {MAX_NAME_BYTES} bytes"
                        )))
                    }
                    Kind::Message(inner) => walk(&inner, content, depth + 1, values),
                    _ => Ok(()),
                }
            }
        };
        checked.map_err(|mut excess| {
            excess.path.extend(field.filter(|_| is_named).map(|field| field.name().to_owned()));
            excess
        })?;
    }
    Ok(())
}

/// A packed list has at most one item in each byte.
fn is_packed(field: &FieldDescriptor) -> bool {
    field.is_list() && !matches!(field.kind(), Kind::String | Kind::Bytes | Kind::Message(_))
}

/// Takes one field off `bytes`, and gives its number and its content. A varint's is left out.
fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(u32, &'a [u8])> {
    let (number, wire_type) = decode_key(bytes).ok()?;
    let length = match wire_type {
        WireType::Varint => decode_varint(bytes).map(|_| 0).ok()?,
        WireType::LengthDelimited => usize::try_from(decode_varint(bytes).ok()?).ok()?,
        WireType::SixtyFourBit => 8,
        WireType::ThirtyTwoBit => 4,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    Some((number, bytes.split_off(..length)?))
}
