//! Where a value is in a document.

use std::fmt;

use crate::shorten;

const MAX_KEY_BYTES: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    /// A list's item, counted from 0.
    Item(usize),
}

impl Step {
    pub(super) fn key(key: &str) -> Self {
        Self::Key(shorten(key, MAX_KEY_BYTES))
    }
}

/// Shows steps as in `to[0]` or `options.port`, with the backquotes.
pub struct Path<'a>(pub &'a [Step]);

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("`")?;
        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if index == 0 => f.write_str(key)?,
                Step::Key(key) => write!(f, ".{key}")?,
                Step::Item(item) => write!(f, "[{item}]")?,
            }
        }
        f.write_str("`")
    }
}
