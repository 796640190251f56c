//! All that is wrong with a bundle, gathered so that one reading reports it together.

use std::fmt::{self, Display};
use std::sync::Arc;

const MAX_SHOWN: usize = 100;
const MAX_CHARACTERS: usize = 1500;

/// Where something was written. What the request itself gives has no line.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub file: Option<Arc<Origin>>,
    pub line: u64,
}

#[derive(Debug)]
pub struct Origin {
    /// What its relative paths start from. It may be empty.
    pub path: String,
    /// What messages call it.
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
    /// What only stands in the way of deploying is a warning.
    Inspect,
}

#[derive(Default)]
pub struct Findings {
    pub purpose: Purpose,
    /// What the findings that follow are about, as in `application db: `.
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

    /// Notes that something is absent which only a deployment needs.
    pub fn miss(&mut self, place: &Place, problem: impl Display) {
        match self.purpose {
            Purpose::Deploy => self.refuse(place, problem),
            Purpose::Inspect => self.warn(place, problem),
        }
    }

    pub fn accept<T>(&mut self, place: &Place, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|problem| self.refuse(place, problem)).ok()
    }

    /// Gives the warnings, unless anything was refused.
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
