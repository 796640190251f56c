//! Gives a document's values to serde, and knows where each one is.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::{fmt, vec};

use serde::de::value::{StrDeserializer, U64Deserializer};
use serde::de::{DeserializeSeed, Error, Expected, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, forward_to_deserialize_any};

use super::entries::{Entries, Entry};
use super::is_null;
use super::scalars::{self, Meaning};
use crate::yaml::tree::{Node, Shape};
use crate::yaml::{Complaint, Problem, Step, parse_switch};

/// The name by which [`with_line`] asks for a value's line.
const WITH_LINE: &str = "a value with its line";
const MAX_REMARKS: usize = 1000;

pub struct Reader<'a> {
    /// The last node is the value. Those before it are what a struct's field was given earlier.
    nodes: Vec<&'a Node>,
    line: u64,
    path: Vec<Step>,
    remarks: &'a RefCell<Vec<Complaint>>,
}

/// Reads a value with its line, which for a map's value is the line of its key.
pub fn with_line<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<(T, u64), D::Error> {
    struct Lined<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Lined<T> {
        type Value = (T, u64);

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(WITH_LINE)
        }

        fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(T, u64), A::Error> {
            let (line, value) = access.next_entry()?.ok_or_else(|| Error::custom("has no line"))?;
            Ok((value, line))
        }
    }
    deserializer.deserialize_newtype_struct(WITH_LINE, Lined(PhantomData))
}

impl<'a> Reader<'a> {
    pub fn of(document: Option<&'a Node>, remarks: &'a RefCell<Vec<Complaint>>) -> Self {
        let line = document.map_or(1, |node| node.line);
        Self { nodes: Vec::from_iter(document), line, path: Vec::new(), remarks }
    }

    /// Gives this value's place to a complaint that has none yet.
    pub fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Complaint> {
        let (line, path) = (self.line, self.path.clone());
        seed.deserialize(self).map_err(|complaint| match complaint.line {
            0 => Complaint { line, path, ..complaint },
            _ => complaint,
        })
    }

    fn child(&self, step: Step, line: u64, nodes: Vec<&'a Node>) -> Self {
        Self { nodes, line, path: [&self.path[..], &[step]].concat(), remarks: self.remarks }
    }

    fn remark(&self, problem: Problem) {
        let mut remarks = self.remarks.borrow_mut();
        if remarks.len() < MAX_REMARKS {
            remarks.push(Complaint { line: self.line, path: self.path.clone(), problem });
        }
    }

    /// The value, unless it is null.
    fn shape(&self) -> Option<&'a Shape> {
        self.nodes.last().filter(|node| !is_null(node)).map(|node| &node.shape)
    }

    /// A scalar of any type is text, as it was written.
    fn text(&self) -> Result<String, Complaint> {
        let Some(Shape::Scalar(scalar)) = self.shape() else {
            return Err(Complaint::of_form("must be one value"));
        };
        Ok(match scalars::meaning(scalar).map_err(Complaint::of_form)? {
            Meaning::Text(text) => text.into_owned(),
            _ => scalar.text.clone(),
        })
    }

    /// `fields` are a struct's. A null is an empty map.
    fn members(
        self,
        fields: Option<&'static [&'static str]>,
        expected: &dyn Expected,
    ) -> Result<Members<'a>, Complaint> {
        if !matches!(self.shape(), None | Some(Shape::Map(_))) {
            return Err(Complaint::of_form(format_args!("must be {expected}")));
        }
        let maps = self.nodes.iter().rev().map_while(|node| match &node.shape {
            Shape::Map(members) => Some(members),
            _ => None,
        });
        let mut entries = Entries::default();
        for members in Vec::from_iter(maps).into_iter().rev() {
            entries.add(members).map_err(Complaint::of_form)?;
        }
        Ok(Members { parent: self, fields, entries: entries.all.into_iter(), value: None })
    }
}

impl<'de> Deserializer<'de> for Reader<'_> {
    type Error = Complaint;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        let scalar = match self.shape() {
            None => return visitor.visit_unit(),
            Some(Shape::List(_)) => return self.deserialize_seq(visitor),
            Some(Shape::Map(_)) => return self.deserialize_map(visitor),
            Some(Shape::Scalar(scalar)) => scalar,
        };
        match scalars::meaning(scalar).map_err(Complaint::of_form)? {
            Meaning::Null => visitor.visit_unit(),
            Meaning::Switch(is_on) => visitor.visit_bool(is_on),
            Meaning::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(whole), _) => visitor.visit_i64(whole),
                (_, Some(whole)) => visitor.visit_u64(whole),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Meaning::NotFinite => {
                Err(Complaint::of_form("is not a finite number; put it in quotes if it is text"))
            }
            Meaning::Text(text) => visitor.visit_str(&text),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        let is_on = match self.shape().map(|_| self.text().unwrap_or_default()).as_deref() {
            None | Some("n" | "N") => Ok(false),
            Some("y" | "Y") => Ok(true),
            Some(text) => parse_switch(text),
        };
        visitor.visit_bool(is_on.map_err(|_| Complaint::of_form("must be true or false"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        visitor.visit_string(self.text()?)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Complaint> {
        visitor.visit_enum(StrDeserializer::new(&self.text().unwrap_or_default()))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        if self.shape().is_some() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        let items = match self.shape() {
            None => &[][..],
            Some(Shape::List(items)) => items,
            Some(_) => return Err(Complaint::of_form("must be a list")),
        };
        let items = items.iter().enumerate();
        visitor.visit_seq(Items(
            items.map(|(index, item)| self.child(Step::Item(index), item.line, vec![item])),
        ))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        visitor.visit_map(self.members(None, &"a map")?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Complaint> {
        let members = self.members(Some(fields), &visitor)?;
        visitor.visit_map(members)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Complaint> {
        if name == WITH_LINE {
            visitor.visit_map(LineAndValue(Some(self)))
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Complaint> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct tuple
        tuple_struct identifier
    }
}

struct Items<I>(I);

impl<'a, 'de, I: Iterator<Item = Reader<'a>>> SeqAccess<'de> for Items<I> {
    type Error = Complaint;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Complaint> {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

struct Members<'a> {
    parent: Reader<'a>,
    fields: Option<&'static [&'static str]>,
    entries: vec::IntoIter<Entry<'a>>,
    value: Option<Reader<'a>>,
}

impl<'de> MapAccess<'de> for Members<'_> {
    type Error = Complaint;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Complaint> {
        let Some(Entry { key, line, mut values, overridden, .. }) = self.entries.next() else {
            return Ok(None);
        };
        if self.fields.is_none() {
            values.drain(..values.len().saturating_sub(1));
        }
        let value = self.value.insert(self.parent.child(Step::key(key), line, values));
        match (self.fields.filter(|fields| !fields.contains(&key)), overridden) {
            (Some(fields), _) => value.remark(Problem::UnknownKey(fields)),
            (None, Some(earlier)) => value.remark(Problem::Repeated(earlier)),
            (None, None) => {}
        }
        let on_its_line =
            |complaint| Complaint { line, path: self.parent.path.clone(), ..complaint };
        seed.deserialize(StrDeserializer::new(key)).map(Some).map_err(on_its_line)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Complaint> {
        self.value.take().ok_or_else(|| Complaint::of_form("has no value"))?.read(seed)
    }
}

/// A map of one entry, from a line to the value on it.
struct LineAndValue<'a>(Option<Reader<'a>>);

impl<'de> MapAccess<'de> for LineAndValue<'_> {
    type Error = Complaint;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Complaint> {
        self.0.as_ref().map(|value| seed.deserialize(U64Deserializer::new(value.line))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Complaint> {
        seed.deserialize(self.0.take().ok_or_else(|| Complaint::of_form("has no value"))?)
    }
}
