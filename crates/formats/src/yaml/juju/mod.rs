//! YAML as Juju reads it, with its fork of Go's parser.
//!
//! Scalars follow YAML 1.1, but for a stricter form of floats. A repeated key is no error. Merge
//! keys take effect in the order of writing, and maps that a struct's field gets twice add up.

mod entries;
mod reader;
mod scalars;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use serde::de::DeserializeOwned;

use self::reader::Reader;
pub use self::reader::with_line;
use self::scalars::Meaning;
use super::tree::Node;
use super::{Complaint, Problem, no_break_space, tree};

/// A value, and the keys in its text that were unknown or repeated.
pub type Remarked<T> = (T, Vec<Complaint>);

/// Reads one document. An empty file is a null.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, Complaint> {
    parse_with_remarks(text).map(|(value, _)| value)
}

pub fn parse_with_remarks<T: DeserializeOwned>(text: &str) -> Result<Remarked<T>, Complaint> {
    match documents(text)?.as_slice() {
        [] => read(None, text),
        [only] => read(Some(only), text),
        [_, second, ..] => {
            let problem = Problem::Form("has a second document; keep one".to_owned());
            Err(Complaint { line: second.line, path: Vec::new(), problem })
        }
    }
}

/// Reads every document, skipping empty ones.
pub fn parse_all<T: DeserializeOwned>(text: &str) -> Result<Vec<Remarked<T>>, Complaint> {
    documents(text)?.iter().map(|document| read(Some(document), text)).collect()
}

fn documents(text: &str) -> Result<Vec<Rc<Node>>, Complaint> {
    let mut documents = tree::read(text)?;
    documents.retain(|document| !is_null(document));
    Ok(documents)
}

fn read<T: DeserializeOwned>(
    document: Option<&Node>,
    text: &str,
) -> Result<Remarked<T>, Complaint> {
    let remarks = RefCell::default();
    let value = Reader::of(document, &remarks).read(PhantomData).map_err(|mut complaint| {
        if let (Problem::Form(problem), Some(hint)) = (&mut complaint.problem, no_break_space(text))
        {
            *problem += &format!(" ({hint})");
        }
        complaint
    })?;
    Ok((value, remarks.into_inner()))
}

fn is_null(node: &Node) -> bool {
    node.scalar().is_some_and(|scalar| matches!(scalars::meaning(scalar), Ok(Meaning::Null)))
}

#[cfg(test)]
mod tests;
