//! Reading the fields that several requests share.

use std::time::Duration;

use crate::failure::Failure;
use crate::proto::{WaitOptions, Word, WorkloadState};
use crate::readiness::WaitSettings;

const DEFAULT_SETTLE: Duration = Duration::from_secs(5);
const DEFAULT_ERROR_GRACE: Duration = Duration::from_secs(120);
const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// Names the field in an error about its content.
pub trait InField<T> {
    fn in_field(self, field: &'static str) -> Result<T, Failure>;
}

impl<T, E: std::fmt::Display> InField<T> for Result<T, E> {
    fn in_field(self, field: &'static str) -> Result<T, Failure> {
        self.map_err(|problem| Failure::invalid_field(field, problem))
    }
}

pub fn non_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn duration(
    field: &'static str,
    value: Option<prost_types::Duration>,
) -> Result<Option<Duration>, Failure> {
    let convert =
        |value| Duration::try_from(value).ok().filter(|duration| *duration <= LONGEST_DURATION);
    value
        .map(|value| convert(value).ok_or("it must be between zero and a year"))
        .transpose()
        .in_field(field)
}

pub fn limit(
    field: &'static str,
    value: Option<prost_types::Duration>,
) -> Result<Option<Duration>, Failure> {
    match duration(field, value)? {
        Some(Duration::ZERO) => Err(Failure::invalid_field(
            field,
            "it must be more than zero; leave it unset for the default",
        )),
        limit => Ok(limit),
    }
}

pub fn sha256(field: &'static str, text: &str) -> Result<String, Failure> {
    let valid = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    valid
        .then(|| text.to_ascii_lowercase())
        .ok_or("it must be a SHA-256 in 64 hexadecimal digits")
        .in_field(field)
}

/// Juju's words for these states.
pub fn workload_states(field: &'static str, states: &[i32]) -> Result<Vec<String>, Failure> {
    let word = |&number: &i32| match WorkloadState::try_from(number) {
        Ok(WorkloadState::Unspecified) | Err(_) => Err(format!("{number} is not a workload state")),
        Ok(state) => Ok(state.word()),
    };
    states.iter().map(word).collect::<Result<_, _>>().in_field(field)
}

pub fn wait_settings(options: Option<WaitOptions>) -> Result<WaitSettings, Failure> {
    let options = options.unwrap_or_default();
    let mut accept = workload_states("wait.accept", &options.accept)?;
    if accept.is_empty() {
        accept.push(WorkloadState::Active.word());
    }
    let fail_on = workload_states("wait.fail_on", &options.fail_on)?;
    if let Some(state) = fail_on.iter().find(|state| accept.contains(state)) {
        let problem = format!("{state} counts as ready; accept other states, or leave it out");
        return Err(Failure::invalid_field("wait.fail_on", problem));
    }
    Ok(WaitSettings {
        skip: options.skip,
        accept,
        fail_on,
        settle: duration("wait.settle", options.settle)?.unwrap_or(DEFAULT_SETTLE),
        grace_needs_retries: options.error_grace.is_none(),
        error_grace: duration("wait.error_grace", options.error_grace)?
            .unwrap_or(DEFAULT_ERROR_GRACE),
    })
}
