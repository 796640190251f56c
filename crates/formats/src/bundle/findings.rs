//! Collects a bundle's errors and warnings, so that one pass reports them all.

use std::fmt::{self, Display};
use std::sync::Arc;

const MAX_SHOWN: usize = 100;
const MAX_CHARACTERS: usize = 1500;

/// The file and line where a value was written. A value from the request itself has neither.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub file: Option<Arc<Origin>>,
    pub line: u64,
}

#[derive(Debug)]
pub struct Origin {
    /// The file's path, which its relative paths are resolved against. It may be empty.
    pub path: String,
    /// The file's name in messages.
    pub name: String,
}

impl Place {
    pub fn path(&self) -> &str {
        self.file.as_ref().map_or("", |file| &file.path)
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (None, _) => Ok(()),
            (Some(file), 0) => write!(f, "{}: ", file.name),
            (Some(file), line) => write!(f, "{}, line {line}: ", file.name),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct Error(Vec<String>);

impl From<String> for Error {
    fn from(problem: String) -> Self {
        Self(vec![problem])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Deploy,
    /// Problems that would only prevent a deployment are reported as warnings.
    Inspect,
}

#[derive(Default)]
pub struct Findings {
    pub purpose: Purpose,
    /// The prefix that names the subject of the next findings, as in `application db: `.
    subject: String,
    errors: Bounded,
    warnings: Bounded,
}

impl Findings {
    pub fn about(&mut self, kind: &str, name: &str) {
        self.subject = format!("{kind} {name:.100}: ");
    }

    pub fn about_the_whole(&mut self) {
        self.subject.clear();
    }

    pub fn refuse(&mut self, place: &Place, problem: impl Display) {
        self.errors.push(format_args!("{place}{}{problem}", self.subject));
    }

    pub fn warn(&mut self, place: &Place, problem: impl Display) {
        self.warnings.push(format_args!("{place}{}{problem}", self.subject));
    }

    /// Reports a missing file, which is an error for a deployment and a warning for an inspection.
    pub fn miss(&mut self, place: &Place, problem: impl Display) {
        match self.purpose {
            Purpose::Deploy => self.refuse(place, problem),
            Purpose::Inspect => self.warn(place, problem),
        }
    }

    pub fn accept<T>(&mut self, place: &Place, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|problem| self.refuse(place, problem)).ok()
    }

    /// Like [`Self::accept`], for an error that does not name its key.
    pub fn accept_key<T>(
        &mut self,
        key: &str,
        place: &Place,
        result: Result<T, impl Display>,
    ) -> Option<T> {
        self.accept(place, result.map_err(|problem| format!("`{key}`: {problem}")))
    }

    pub fn into_error(self) -> Error {
        Error(self.errors.into_list())
    }

    /// Returns the warnings, or the errors if there are any.
    pub fn conclude(self) -> Result<Vec<String>, Error> {
        let errors = self.errors.into_list();
        if errors.is_empty() { Ok(self.warnings.into_list()) } else { Err(Error(errors)) }
    }
}

#[derive(Default)]
struct Bounded {
    shown: Vec<String>,
    more: usize,
}

impl Bounded {
    fn push(&mut self, finding: fmt::Arguments<'_>) {
        if self.shown.len() < MAX_SHOWN {
            self.shown.push(finding.to_string().chars().take(MAX_CHARACTERS).collect());
        } else {
            self.more += 1;
        }
    }

    fn into_list(mut self) -> Vec<String> {
        self.shown.extend((self.more > 0).then(|| format!("and {} more", self.more)));
        self.shown
    }
}
