//! Decodes as Go does: a struct's keys match in any case, and a null counts as absent.
//!
//! Give each struct `#[serde(default)]`, since an absent field is its zero value.

use std::collections::BTreeMap;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::Value;

use crate::error::{Error, Result};

pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(Go(value))
        .map_err(|error| Error::new(format!("json: cannot unmarshal: {error}")))
}

struct Go<'a>(&'a Value);

impl<'de> Deserializer<'de> for Go<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        match self.0 {
            Value::Array(items) => visitor.visit_seq(SeqDeserializer::new(items.iter().map(Go))),
            Value::Object(map) => {
                let entries = map.iter().map(|(key, value)| (key.as_str(), Go(value)));
                visitor.visit_map(MapDeserializer::new(entries))
            }
            scalar => scalar.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        if !self.0.is_object() && !self.0.is_null() {
            return self.0.deserialize_map(visitor);
        }
        let present =
            self.0.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let known = present.filter_map(|(key, value)| {
            let field = fields.iter().find(|field| field.eq_ignore_ascii_case(key))?;
            Some((*field, Go(value)))
        });
        visitor.visit_map(MapDeserializer::new(known.collect::<BTreeMap<_, _>>().into_iter()))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, serde_json::Error> for Go<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Node {
        count: u32,
        children: Vec<Node>,
        free: Value,
    }

    #[test]
    fn only_the_keys_of_structs_lose_their_case() {
        let sent =
            json!({"Children": [{"COUNT": 2, "free": {"Key": null}}], "count": null, "x": 1});
        let child = Node { count: 2, free: json!({"Key": null}), ..Node::default() };
        assert_eq!(
            decode::<Node>(&sent).unwrap(),
            Node { children: vec![child], ..Node::default() }
        );
    }

    #[test]
    fn types_still_have_to_agree() {
        for sent in [json!({"count": "2"}), json!({"count": 2.0}), json!([2])] {
            assert!(decode::<Node>(&sent).is_err(), "{sent}");
        }
    }
}
