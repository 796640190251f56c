//! Documents as they are written: scalars are still text, and maps keep their repeated keys.

use std::collections::HashMap;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, Tag};

use super::limits::{Limit, MAX_ALIASES, MAX_DEPTH, MAX_DOCUMENTS, MAX_SCALAR_BYTES, MAX_VALUES};
use super::{Complaint, Problem, Step, no_break_space};

pub struct Node {
    pub line: u64,
    pub shape: Shape,
    extent: Extent,
}

pub enum Shape {
    Scalar(Scalar),
    List(Vec<Rc<Node>>),
    /// Keys and values, in turn.
    Map(Vec<Rc<Node>>),
}

pub struct Scalar {
    pub text: String,
    /// Whether it has no quotes, and is no block.
    pub is_plain: bool,
    /// The name of a standard tag, such as `str`. Any other tag is empty.
    pub tag: Option<String>,
}

/// A node's size with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Extent {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// A list or map whose end has not been read.
struct Open {
    line: u64,
    anchor: usize,
    is_map: bool,
    children: Vec<Rc<Node>>,
}

#[derive(Default)]
struct Builder {
    documents: Vec<Rc<Node>>,
    open: Vec<Open>,
    anchors: HashMap<usize, Rc<Node>>,
    aliases: usize,
    total: Extent,
}

pub fn read(text: &str) -> Result<Vec<Rc<Node>>, Complaint> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text.trim_start_matches('\u{feff}')) {
        let (line, outcome) = match event {
            Ok((event, span)) => {
                let line = span.start.line() as u64;
                (line, builder.take(event, line))
            }
            Err(error) => (error.marker().line() as u64, Err(syntax(&error, text))),
        };
        outcome.map_err(|problem| Complaint { line, path: builder.path(), problem })?;
    }
    Ok(builder.documents)
}

impl Node {
    pub fn scalar(&self) -> Option<&Scalar> {
        if let Shape::Scalar(scalar) = &self.shape { Some(scalar) } else { None }
    }
}

impl Builder {
    fn take(&mut self, event: Event<'_>, line: u64) -> Result<(), Problem> {
        let opening = |anchor, is_map| Open { line, anchor, is_map, children: Vec::new() };
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let extent = Extent { values: 1, bytes: value.len(), depth: 0 };
                let name =
                    |tag: &Tag| tag.suffix_in_namespace("tag:yaml.org,2002:").map(String::from);
                let tag = tag.map(|tag| name(&tag).unwrap_or_default());
                let scalar = Scalar {
                    text: value.into(),
                    is_plain: matches!(style, ScalarStyle::Plain { .. }),
                    tag,
                };
                self.count(extent);
                self.add(Rc::new(Node { line, shape: Shape::Scalar(scalar), extent }), anchor_id);
            }
            Event::Alias { anchor_id, .. } => {
                let inside = || Problem::Syntax("an alias is inside its own anchor".to_owned());
                let node = self.anchors.get(&anchor_id).ok_or_else(inside)?.clone();
                self.aliases += 1;
                self.count(node.extent);
                self.add(node, 0);
            }
            Event::SequenceStart { anchor_id, .. } => self.begin(opening(anchor_id, false)),
            Event::MappingStart { anchor_id, .. } => self.begin(opening(anchor_id, true)),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(),
            _ => {}
        }
        self.passed_limit().map_or(Ok(()), |limit| Err(Problem::PastLimit(limit)))
    }

    fn begin(&mut self, collection: Open) {
        self.count(Extent { values: 1, bytes: 0, depth: 1 });
        self.open.push(collection);
    }

    fn end(&mut self) {
        let Some(Open { line, anchor, is_map, children }) = self.open.pop() else { return };
        let extents = || children.iter().map(|child| child.extent);
        let extent = Extent {
            values: 1 + extents().map(|it| it.values).sum::<usize>(),
            bytes: extents().map(|it| it.bytes).sum(),
            depth: 1 + extents().map(|it| it.depth).max().unwrap_or(0),
        };
        let shape = if is_map { Shape::Map(children) } else { Shape::List(children) };
        self.add(Rc::new(Node { line, shape, extent }), anchor);
    }

    fn add(&mut self, node: Rc<Node>, anchor: usize) {
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        self.open.last_mut().map_or(&mut self.documents, |parent| &mut parent.children).push(node);
    }

    fn count(&mut self, Extent { values, bytes, depth }: Extent) {
        self.total.values += values;
        self.total.bytes += bytes;
        self.total.depth = self.total.depth.max(self.open.len() + depth);
    }

    fn passed_limit(&self) -> Option<Limit> {
        let limits = [
            (self.total.depth > MAX_DEPTH, Limit::Depth),
            (self.documents.len() > MAX_DOCUMENTS, Limit::Documents),
            (self.aliases.max(self.anchors.len()) > MAX_ALIASES, Limit::Aliases),
            (self.total.values > MAX_VALUES, Limit::Values),
            (self.total.bytes > MAX_SCALAR_BYTES, Limit::Text),
        ];
        limits.into_iter().find_map(|(is_passed, limit)| is_passed.then_some(limit))
    }

    /// The path of the last key or item that was read.
    fn path(&self) -> Vec<Step> {
        let step = |Open { is_map, children, .. }: &Open| {
            if !is_map {
                return Some(Step::Item(children.len()));
            }
            Some(Step::key(&children.iter().step_by(2).next_back()?.scalar()?.text))
        };
        self.open.iter().map_while(step).collect()
    }
}

fn syntax(error: &ScanError, text: &str) -> Problem {
    let cause = error.info();
    // The scanner reads ahead, and so meets a long run of brackets before the builder does.
    if cause.contains("recursion limit exceeded") {
        return Problem::PastLimit(Limit::Depth);
    }
    if text
        .lines()
        .nth(error.marker().line().saturating_sub(1))
        .is_some_and(|line| line.starts_with("```"))
    {
        return Problem::Syntax("it has a Markdown code fence; remove the ``` lines".to_owned());
    }
    let remedy = no_break_space(text).unwrap_or_else(|| {
        "indent with spaces, and put text in quotes if it has `: ` or starts with a symbol"
            .to_owned()
    });
    Problem::Syntax(format!("{cause}; {remedy}"))
}
