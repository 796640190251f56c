//! YAML in which every value knows where it was written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use formats::yaml;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::trail::Trail;
use crate::Place;

/// Keys are bounded because findings quote them.
const MAX_KEY_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub struct Item {
    pub shape: Shape,
    /// Whether a function produced the value. It may then be a secret, even if it is used
    /// as a name.
    pub is_computed: bool,
    pub trail: Trail,
    file: Option<Arc<str>>,
    /// The value's line, or its key's line if it is in a map.
    line: u64,
    /// The value's position in its map.
    order: usize,
}

#[derive(Clone, Default)]
pub enum Shape {
    #[default]
    Null,
    /// A string, a number or a boolean.
    Scalar(Value),
    List(Vec<Item>),
    Map(BTreeMap<String, Item>),
    /// Stands for a value whose error has been reported.
    Unknown,
}

impl Item {
    /// Parses a file. If it repeats a key, the last value wins and the parser's error is
    /// returned too.
    pub fn read(file: &str, bytes: &[u8]) -> Result<(Self, Option<yaml::Error>), yaml::Error> {
        let text = yaml::decode(bytes)?;
        let (shape, repetition) = match yaml::parse(&text) {
            Ok(shape) => (shape, None),
            Err(error) => match yaml::parse_with_repeated_keys(&text) {
                Some(shape) => (shape, Some(error)),
                None => return Err(error),
            },
        };
        let (mut root, file) = (Self { shape, ..Self::default() }, Arc::<str>::from(file));
        root.change_all(&|item| item.file = Some(file.clone()));
        root.lay_trails();
        if let Some(unended) = text.rsplit('\n').next().filter(|line| !line.is_empty()) {
            root.end_as_the_file_does(unended);
        }
        Ok((root, repetition))
    }

    fn lay_trails(&mut self) {
        let lay = |item: &mut Self, trail| {
            item.trail = trail;
            item.lay_trails();
        };
        match &mut self.shape {
            Shape::List(items) => items.iter_mut().for_each(|item| lay(item, self.trail.clone())),
            Shape::Map(map) => map.iter_mut().for_each(|(key, item)| lay(item, self.trail.to(key))),
            _ => {}
        }
    }

    /// Matches MiCADO's parser, which adds no line break to a block scalar at the end of a file.
    fn end_as_the_file_does(&mut self, last_line: &str) {
        let last = match &mut self.shape {
            Shape::Map(map) => map.values_mut().max_by_key(|item| item.order),
            Shape::List(items) => items.last_mut(),
            Shape::Scalar(Value::String(text)) => {
                // A last line of only spaces is in the block only where it exceeds the indentation.
                let ending = match last_line.trim_start() {
                    "" => " ",
                    words => words,
                };
                if text.strip_suffix('\n').is_some_and(|text| text.ends_with(ending)) {
                    text.pop();
                }
                None
            }
            _ => None,
        };
        last.into_iter().for_each(|item| item.end_as_the_file_does(last_line));
    }

    /// A new value with this item's location.
    pub fn with(&self, shape: Shape) -> Self {
        Self { shape, trail: self.trail.clone(), file: self.file.clone(), ..*self }
    }

    pub fn with_value(&self, value: Value) -> Self {
        self.with(match value {
            Value::Null => Shape::Null,
            Value::Array(all) => Shape::List(all.into_iter().map(|v| self.with_value(v)).collect()),
            Value::Object(all) => {
                Shape::Map(all.into_iter().map(|(key, v)| (key, self.with_value(v))).collect())
            }
            scalar => Shape::Scalar(scalar),
        })
    }

    pub fn place(&self) -> Place {
        Place { file: self.file.as_deref().unwrap_or_default().to_owned(), line: self.line }
    }

    pub fn value(&self) -> Value {
        match &self.shape {
            Shape::Null | Shape::Unknown => Value::Null,
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(Self::value).collect(),
            Shape::Map(map) => map.iter().map(|(key, item)| (key.clone(), item.value())).collect(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Null)
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self.shape, Shape::Unknown)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.shape, Shape::Map(_))
    }

    pub fn scalar(&self) -> Option<&Value> {
        if let Shape::Scalar(value) = &self.shape { Some(value) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        self.scalar()?.as_str()
    }

    pub fn number(&self) -> Option<u64> {
        self.scalar()?.as_u64()
    }

    /// The value as it is interpolated into a string: null is empty, and a list or a map is JSON.
    pub fn spelled(&self) -> Cow<'_, str> {
        match &self.shape {
            Shape::Null | Shape::Unknown => "".into(),
            Shape::Scalar(Value::String(text)) => text.into(),
            _ => self.value().to_string().into(),
        }
    }

    /// Quotes a name for a finding, unless a function computed it and so it may be a secret.
    pub fn quoted(&self) -> String {
        match self.text() {
            Some(name) if !self.is_computed => format!("`{name}`"),
            _ => "of that name".to_owned(),
        }
    }

    /// A list's items. Anything else has none.
    pub fn items(&self) -> &[Self] {
        if let Shape::List(items) = &self.shape { items } else { &[] }
    }

    /// A map's entries, as they were written. Anything else has none.
    pub fn entries(&self) -> Vec<(&str, &Self)> {
        let Shape::Map(map) = &self.shape else { return Vec::new() };
        let mut entries: Vec<_> = map.iter().map(|(key, item)| (key.as_str(), item)).collect();
        entries.sort_by_key(|(_, item)| item.order);
        entries
    }

    pub fn only_entry(&self) -> Option<(&str, &Self)> {
        let Shape::Map(map) = &self.shape else { return None };
        map.iter().next().filter(|_| map.len() == 1).map(|(key, item)| (key.as_str(), item))
    }

    pub fn has(&self, key: &str) -> bool {
        matches!(&self.shape, Shape::Map(map) if map.contains_key(key))
    }

    /// What a key holds, unless that is null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Shape::Map(map) = &self.shape else { return None };
        map.get(key).filter(|item| !item.is_null())
    }

    /// The value of `key` in a map, or else the item itself, which is TOSCA's short form
    /// of the map.
    pub fn or_its(&self, key: &str) -> Option<&Self> {
        if self.is_map() { self.get(key) } else { Some(self).filter(|item| !item.is_null()) }
    }

    /// Calls `visit` with every map entry, at any depth.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&str, &'a Self)) {
        self.items().iter().for_each(|item| item.walk(visit));
        for (key, item) in self.entries() {
            visit(key, item);
            item.walk(visit);
        }
    }

    /// About how many bytes a copy takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>()
            + match &self.shape {
                Shape::List(items) => items.iter().map(Self::weight).sum(),
                Shape::Map(map) => map.iter().map(|(key, item)| key.len() + item.weight()).sum(),
                _ => self.text().map_or(0, str::len),
            }
    }

    pub fn mark_computed(&mut self) {
        self.change_all(&|item| item.is_computed = true);
    }

    fn change_all(&mut self, change: &impl Fn(&mut Self)) {
        change(self);
        match &mut self.shape {
            Shape::List(items) => items.iter_mut().for_each(|item| item.change_all(change)),
            Shape::Map(map) => map.values_mut().for_each(|item| item.change_all(change)),
            _ => {}
        }
    }
}

struct Lined<T>(T, u64);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lined<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        yaml::with_line(deserializer).map(|(value, line)| Self(value, line))
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Shape, E> {
            Ok(Shape::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_none<E>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Shape, A::Error> {
        let mut items = Vec::new();
        while let Some(Lined(shape, line)) = access.next_element()? {
            items.push(Item { shape, line, ..Item::default() });
        }
        Ok(Shape::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Shape, A::Error> {
        let mut map = BTreeMap::new();
        while let Some((Lined(key, line), shape)) = access.next_entry::<Lined<String>, _>()? {
            if key.len() > MAX_KEY_BYTES {
                let message =
                    format!("the key on line {line} is longer than {MAX_KEY_BYTES} bytes");
                return Err(A::Error::custom(message));
            }
            map.insert(key, Item { shape, line, order: map.len(), ..Item::default() });
        }
        Ok(Shape::Map(map))
    }
}
