//! CEL expressions that callers and operators write, evaluated over JSON at a bounded cost.

mod survey;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, thread};

use cel::{Context, Deadline, Env, ExecutionError, IdedExpr, RuntimeOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const MAX_BYTES: usize = 2048;
const MAX_DEPTH: u16 = 24;
/// Unoptimised, the parser needs more stack at that depth than a thread usually has.
const PARSER_STACK_BYTES: usize = 32 << 20;
const MAX_ITERATIONS: u64 = 10_000;
/// Stops a loop whose few iterations are each slow.
const TIME_LIMIT: Duration = Duration::from_secs(2);

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(environment)
});

/// An expression that gives true or false. It is stored as it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression {
    source: String,
    tree: Arc<IdedExpr>,
    variables: BTreeSet<String>,
}

/// Why an expression gave neither true nor false. It never quotes a value, which may be secret.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0} is not set")]
    Missing(String),
    /// Other input may give a result, as when a null becomes a number.
    #[error("it cannot be evaluated: {0}")]
    Mismatch(String),
    #[error("it does not give true or false")]
    NotBoolean,
    #[error("it takes over {MAX_ITERATIONS} iterations or {TIME_LIMIT:?}; simplify it")]
    TooCostly,
}

impl Error {
    /// Whether the fault lies in the expression, so that waiting cannot help.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::NotBoolean | Self::TooCostly)
    }
}

impl Expression {
    /// The names that the expression takes from its input.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(String::as_str)
    }

    /// Each member of `input` is a variable. This may block for seconds.
    pub fn evaluate(&self, input: &Map<String, Value>) -> Result<bool, Error> {
        let deadline = Deadline::after(TIME_LIMIT);
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.set_interrupt(&deadline);
        for (name, value) in input.iter().filter(|(name, _)| self.variables.contains(*name)) {
            context.add_variable_from_value(name, convert(value));
        }
        match context.resolve(&self.tree) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err(Error::NotBoolean),
            Err(error) => Err(self.explain(error)),
        }
    }

    fn explain(&self, error: ExecutionError) -> Error {
        match error {
            ExecutionError::NoSuchKey(key) | ExecutionError::UndeclaredReference(key) => {
                let is_written = self.source.contains(key.as_str());
                Error::Missing(if is_written { format!("`{key}`") } else { "a key".to_owned() })
            }
            ExecutionError::IndexOutOfBounds(_) => Error::Missing("an item of a list".to_owned()),
            ExecutionError::Interrupted | ExecutionError::IterationBudgetExceeded { .. } => {
                Error::TooCostly
            }
            ExecutionError::NoSuchOverload(overload) => Error::Mismatch(overload.to_string()),
            ExecutionError::FunctionError { function, .. } => {
                Error::Mismatch(format!("`{function}` refuses its argument"))
            }
            _ => Error::Mismatch("a value is of the wrong type, or out of range".to_owned()),
        }
    }
}

/// The library's own conversion makes 1 unsigned, so that `replicas - 1` would be an error.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Into::into)
        }
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(convert)).into(),
        Value::Object(members) => {
            let members = members.iter().map(|(key, member)| (key.clone(), convert(member)));
            members.collect::<std::collections::HashMap<_, _>>().into()
        }
    }
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("the expression is longer than {MAX_BYTES} bytes"));
        }
        let parsed = thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            parser.spawn_scoped(scope, || parse(source)).ok()?.join().ok()
        });
        parsed.ok_or("the expression could not be read")?
    }
}

fn parse(source: &str) -> Result<Expression, String> {
    let parser = ENVIRONMENT.parser().max_recursion_depth(MAX_DEPTH).error_recovery_limit(1);
    let tree = parser.parse(source).map_err(|errors| {
        let first = errors.errors.first().map(|error| {
            let (line, column) = error.pos;
            format!(" at line {line}, column {column}: {}", error.msg)
        });
        format!("the expression is not valid CEL{}", first.unwrap_or_default())
    })?;
    let variables = survey::variables(&tree)?;
    Ok(Expression { source: source.to_owned(), tree: Arc::new(tree), variables })
}

/// On one line, however it was written.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.source.trim().lines().map(str::trim)).join(" "))
    }
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        source.parse()
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> Self {
        expression.source
    }
}
