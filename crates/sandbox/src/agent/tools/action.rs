//! The tools that work only during an action.

use jiff::Timestamp;
use serde_json::{Map, Value};

use super::Arguments;
use crate::agent::context::{Cause, Context};
use crate::error::{Error, Result};
use crate::model::{ActionSpec, LogLine};

const RESERVED_KEYS: [&str; 4] = ["stdout", "stdout-encoding", "stderr", "stderr-encoding"];
const MAX_RESULT_BYTES: usize = 16 << 20;
const MAX_RESULT_DEPTH: usize = 32;
const MAX_LOG_LINES: usize = 10_000;
const MAX_LOG_LINE_BYTES: usize = 16 << 10;

pub fn get(context: &Context, arguments: &Arguments) -> Result<Value> {
    let (_, parameters) = running_action(context)?;
    let path = arguments.first().into_iter().flat_map(|key| key.split('.'));
    Ok(path.fold(parameters, |value, key| &value[key]).clone())
}

pub fn set(context: &Context, arguments: &Arguments) -> Result<Value> {
    running_action(context)?;
    let entries: Vec<_> = arguments.words.iter().map(|word| entry(word)).collect::<Result<_>>()?;
    let mut report = context.report.lock();
    report.result_bytes += arguments.words.iter().map(String::len).sum::<usize>();
    if report.result_bytes > MAX_RESULT_BYTES {
        return Err(Error::over_limit(MAX_RESULT_BYTES, "bytes of results"));
    }
    for (path, text) in entries {
        insert(&mut report.results, &path, text);
    }
    Ok(Value::Null)
}

pub fn log(context: &Context, arguments: &Arguments) -> Result<Value> {
    let (id, _) = running_action(context)?;
    if arguments.words.is_empty() {
        return Err(Error::new("no message specified"));
    }
    let mut message = arguments.words.join(" ");
    message.truncate(message.floor_char_boundary(MAX_LOG_LINE_BYTES));
    context.model.update(|state| {
        if let Some(task) = state.tasks.get_mut(id).filter(|task| task.log.len() < MAX_LOG_LINES) {
            task.log.push(LogLine { timestamp: Timestamp::now(), message });
        }
    });
    Ok(Value::Null)
}

pub fn fail(context: &Context, arguments: &Arguments) -> Result<Value> {
    running_action(context)?;
    let unexplained = "action failed without reason given, check action for errors";
    context.report.lock().failure = Some(arguments.first().unwrap_or(unexplained).to_owned());
    Ok(Value::Null)
}

fn running_action(context: &Context) -> Result<(u64, &Value)> {
    match &context.cause {
        Cause::Action { task, parameters, .. } => Ok((*task, parameters)),
        Cause::Hook(_) | Cause::Command(_) => Err(Error::new("not running an action")),
    }
}

/// Splits `a.b=text`.
fn entry(word: &str) -> Result<(Vec<&str>, &str)> {
    let (path, text) = word
        .split_once('=')
        .ok_or_else(|| Error::new(format!("argument {word:?} must be of the form key...=value")))?;
    let path: Vec<&str> = path.split('.').collect();
    if let Some(key) = path.iter().find(|key| !ActionSpec::is_name(key)) {
        Err(Error::new(format!("key {key:?} must be lowercase letters, digits and inner hyphens")))
    } else if let Some(key) = path.iter().find(|key| RESERVED_KEYS.contains(key)) {
        Err(Error::new(format!("cannot set reserved action key {key:?}")))
    } else if path.len() > MAX_RESULT_DEPTH {
        Err(Error::over_limit(MAX_RESULT_DEPTH, "levels of results"))
    } else {
        Ok((path, text))
    }
}

/// A later entry replaces whatever is in its way.
fn insert(results: &mut Map<String, Value>, path: &[&str], text: &str) {
    let Some((key, rest)) = path.split_first() else { return };
    let value = if rest.is_empty() {
        text.into()
    } else {
        let mut nested = match results.remove(*key) {
            Some(Value::Object(nested)) => nested,
            _ => Map::new(),
        };
        insert(&mut nested, rest, text);
        nested.into()
    };
    results.insert((*key).to_owned(), value);
}
