//! Evaluates TOSCA's functions, and MiCADO's `get_input` inside a string.

use std::ops::Range;

use super::Context;
use super::layout::Slot;
use super::report::names_in;
use super::tree::{Item, Shape};

/// The nesting limit for values and calls together. It also stops a property that refers to itself.
const MAX_DEPTH: usize = 64;
const GET_INPUT: &str = "get_input";

#[derive(Clone, Copy, Default)]
pub struct Scope<'s, 'a> {
    /// What `SELF` and `INDEX` refer to.
    node: Option<&'s Slot<'a>>,
    depth: usize,
}

impl<'s, 'a> Scope<'s, 'a> {
    pub fn of(node: &'s Slot<'a>) -> Self {
        Self { node: Some(node), depth: 0 }
    }
}

/// The error message of a failed call, or `None` if the error has been reported already.
type Failure = Option<String>;

impl<'a> Context<'a> {
    /// A copy in which each function is replaced by its value.
    pub fn evaluate(&self, item: &Item, scope: Scope<'_, 'a>) -> Item {
        let shape = self.deeper(scope, item).ok_or(None).and_then(|scope| self.expand(item, scope));
        shape.unwrap_or_else(|failure| {
            failure.into_iter().for_each(|message| self.report.refuse(item, message));
            item.with(Shape::Unknown)
        })
    }

    pub fn deeper<'s>(&self, scope: Scope<'s, 'a>, at: &Item) -> Option<Scope<'s, 'a>> {
        if scope.depth == MAX_DEPTH {
            self.report
                .refuse(at, format!("this refers to itself, or nests more than {MAX_DEPTH} deep"));
            return None;
        }
        Some(Scope { depth: scope.depth + 1, ..scope })
    }

    fn expand(&self, item: &Item, scope: Scope<'_, 'a>) -> Result<Item, Failure> {
        self.pay(item, size_of::<Item>() + item.text().map_or(0, str::len))?;
        let computed = match (&item.shape, item.only_entry()) {
            (_, Some((name, arguments))) if is_call(name, arguments) => {
                self.call(name, &self.evaluate(arguments, scope), scope)?
            }
            (Shape::List(items), _) => {
                let items = items.iter().map(|element| self.evaluate(element, scope));
                return Ok(item.with(Shape::List(items.collect())));
            }
            (Shape::Map(map), _) => {
                self.pay(item, map.keys().map(String::len).sum())?;
                let map = map.iter().map(|(key, value)| (key.clone(), self.evaluate(value, scope)));
                return Ok(item.with(Shape::Map(map.collect())));
            }
            _ => match item.text().filter(|text| text.contains(GET_INPUT)) {
                Some(text) => self.interpolate(item, text)?,
                None => return Ok(item.clone()),
            },
        };
        let mut item = item.with(computed);
        item.mark_computed();
        Ok(item)
    }

    fn call(&self, name: &str, argument: &Item, scope: Scope<'_, 'a>) -> Result<Shape, Failure> {
        let arguments = match &argument.shape {
            Shape::List(items) => items.as_slice(),
            _ => std::slice::from_ref(argument),
        };
        if arguments.iter().any(Item::is_unknown) {
            return Err(None);
        }
        match (name, arguments) {
            (GET_INPUT, [input, path @ ..]) => self.descend(self.input_named(input)?, path, scope),
            ("get_property" | "get_attribute", [node, member, path @ ..]) => {
                self.member(name, self.subject(node, scope)?, member, path, scope)
            }
            ("concat", parts) => self.join(argument, parts, ""),
            ("join", [parts]) => self.join(argument, parts.items(), ""),
            ("join", [parts, between]) => self.join(argument, parts.items(), &between.spelled()),
            ("token", [text, separators, index]) => {
                let (text, separators) = (text.spelled(), separators.spelled());
                self.pay(argument, text.len().saturating_mul(separators.len()))?;
                let mut tokens = text.split(|character| separators.contains(character));
                let token = position(index).and_then(|index| tokens.nth(index));
                let token =
                    token.ok_or_else(|| "`token` finds no part at that index".to_owned())?;
                Ok(Shape::Scalar(token.into()))
            }
            (GET_INPUT, _) => fail("`get_input` takes an input's name"),
            ("get_property" | "get_attribute", _) => fail(format!("`{name}` takes [NODE, NAME]")),
            ("join", _) => fail("`join` takes [LIST, DELIMITER]"),
            ("token", _) => fail("`token` takes [TEXT, SEPARATORS, INDEX]"),
            _ => fail(format!("`{name}` is not supported; use an input")),
        }
    }

    fn input_named(&self, name: &Item) -> Result<&Item, Failure> {
        name.text().and_then(|name| self.inputs.get(name)).ok_or_else(|| {
            let known = names_in(&self.inputs);
            Some(format!("there is no input {}; the template has {known}", name.quoted()))
        })
    }

    fn subject<'s>(&'s self, name: &Item, scope: Scope<'s, 'a>) -> Result<&'s Slot<'a>, Failure> {
        match (name.text(), scope.node) {
            (Some("SELF"), Some(node)) => Ok(node),
            (Some("HOST"), Some(node)) => self.required(node, "host", scope),
            (Some("SELF" | "HOST"), None) => {
                fail("SELF and HOST have no meaning here; name a node")
            }
            _ => self.single_node(name).ok_or(None),
        }
    }

    /// The node that one of `node`'s requirements leads to.
    fn required(
        &self,
        node: &Slot<'a>,
        name: &str,
        scope: Scope<'_, 'a>,
    ) -> Result<&Slot<'a>, Failure> {
        let target = node.target(name).ok_or_else(|| format!("`{}` has no `{name}`", node.name))?;
        self.single_node(&self.evaluate(target, Scope { node: Some(node), ..scope })).ok_or(None)
    }

    /// A property of a node, of one of its capabilities, or of a node that it requires.
    fn member(
        &self,
        function: &str,
        node: &Slot<'a>,
        member: &Item,
        path: &[Item],
        scope: Scope<'_, 'a>,
    ) -> Result<Shape, Failure> {
        let (name, of) = (member.spelled(), node.of.as_ref().ok_or(None)?);
        let own = Scope { node: Some(node), ..scope };
        self.pay(member, node.item.get("requirements").map_or(0, Item::weight))?;
        if let Some(definition) = of.properties.get(&*name) {
            let written = node.item.get("properties").and_then(|all| all.get(&name));
            let written =
                written.map(|value| self.evaluate(value, own)).filter(|value| !value.is_null());
            let value = written.or_else(|| Some(self.evaluate(definition.get("default")?, own)));
            return self.descend(&value.unwrap_or_default(), path, scope);
        }
        let capability = node.item.get("capabilities").and_then(|all| all.get(&name));
        if let Some(properties) = capability.and_then(|capability| capability.get("properties")) {
            return self.descend(&self.evaluate(properties, own), path, scope);
        }
        match path {
            [next, rest @ ..] if node.target(&name).is_some() => {
                let scope = self.deeper(scope, member).ok_or(None)?;
                self.member(function, self.required(node, &name, scope)?, next, rest, scope)
            }
            [] if name == "tosca_name" => Ok(Shape::Scalar(node.name.as_str().into())),
            _ if function == "get_attribute" => fail(
                "this attribute is known only once the application runs, so it can only be \
                 the whole value of an output",
            ),
            _ => {
                let message = format!("`{}` has no property {}", node.name, member.quoted());
                self.report.warn(member, format!("{message}, so this is null"));
                Ok(Shape::Null)
            }
        }
    }

    /// Follows keys and indexes into a value.
    fn descend(
        &self,
        mut item: &Item,
        path: &[Item],
        scope: Scope<'_, 'a>,
    ) -> Result<Shape, Failure> {
        for step in path {
            let next = match (&item.shape, step.text()) {
                (Shape::Null | Shape::Unknown, _) => break,
                (Shape::List(items), Some("INDEX")) => {
                    let index = scope.node.and_then(|node| node.index);
                    let index =
                        index.ok_or_else(|| "INDEX needs an `instance_count`".to_owned())?;
                    let short = || "the list has fewer items than `instance_count`".to_owned();
                    Some(items.get(index).ok_or_else(short)?)
                }
                (Shape::List(items), _) => position(step).and_then(|index| items.get(index)),
                (Shape::Map(map), _) => map.get(&*step.spelled()),
                (Shape::Scalar(_), _) => None,
            };
            item = next.ok_or_else(|| "the value has no such key or index".to_owned())?;
        }
        self.pay(item, item.weight())?;
        Ok(item.shape.clone())
    }

    fn join(&self, at: &Item, parts: &[Item], between: &str) -> Result<Shape, Failure> {
        self.pay(at, between.len().saturating_mul(parts.len()))?;
        let parts: Vec<_> = parts.iter().map(Item::spelled).collect();
        let text = parts.join(between);
        self.pay(at, text.len())?;
        Ok(Shape::Scalar(text.into()))
    }

    fn interpolate(&self, at: &Item, mut rest: &str) -> Result<Shape, Failure> {
        let mut text = String::new();
        while let Some((range, name)) = embedded_input(rest) {
            let input = self.input_named(&at.with_value(name.into()))?;
            if input.is_unknown() {
                return Err(None);
            }
            self.pay(at, input.weight())?;
            text += &rest[..range.start];
            text += &input.spelled();
            rest = &rest[range.end..];
        }
        Ok(Shape::Scalar((text + rest).into()))
    }

    fn pay(&self, at: &Item, bytes: usize) -> Result<(), Failure> {
        if self.report.afford(at, bytes) { Ok(()) } else { Err(None) }
    }
}

fn fail<T>(message: impl Into<String>) -> Result<T, Failure> {
    Err(Some(message.into()))
}

/// `token`, `join` and `concat` are also ordinary keys, as in a Secret's data.
pub fn is_call(name: &str, arguments: &Item) -> bool {
    match name {
        GET_INPUT | "get_property" | "get_attribute" => true,
        "get_artifact" | "get_nodes_of_type" | "get_operation_output" => true,
        "concat" | "join" | "token" => matches!(arguments.shape, Shape::List(_)),
        _ => false,
    }
}

fn position(item: &Item) -> Option<usize> {
    item.number()?.try_into().ok()
}

/// The first `{ get_input: NAME }` in a text, with any quotes and blanks, and its name.
fn embedded_input(text: &str) -> Option<(Range<usize>, &str)> {
    let is_padding = |character: char| character.is_whitespace() || matches!(character, '"' | '\'');
    let is_name =
        |character: char| character.is_alphanumeric() || matches!(character, '_' | '-' | '.');
    text.match_indices('{').find_map(|(start, _)| {
        let rest = text[start + 1..].trim_start_matches(is_padding).strip_prefix(GET_INPUT)?;
        let rest = rest.trim_start_matches(is_padding).strip_prefix(':')?;
        let rest = rest.trim_start_matches(is_padding);
        let (name, rest) = rest.split_at(rest.find(|character| !is_name(character))?);
        let rest = rest.trim_start_matches(is_padding).strip_prefix('}')?;
        Some((start..text.len() - rest.len(), name))
    })
}
