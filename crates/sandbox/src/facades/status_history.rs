//! The statuses that a unit and its agent have had.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, wire};
use crate::Series;
use crate::error::{Error, Result};
use crate::model::{Reporter, Status, Unit};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: Vec<Request>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    history_kind: String,
    filter: Filter,
    tag: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    size: i64,
    date: Option<Timestamp>,
    /// In nanoseconds.
    delta: Option<i64>,
    /// Messages to leave out.
    exclude: Vec<String>,
}

pub fn get(call: &Call) -> Result<Value> {
    let Requests { requests } = call.params()?;
    let is_too_many = requests.len() > 1 && call.series() >= Series::V4_0;
    Ok(wire::results(requests, |request| {
        let found = match is_too_many {
            true => Err(Error::coded("not supported", "multiple requests")),
            false => statuses(call, &request),
        };
        Ok(match found {
            Ok(statuses) => json!({"history": {"statuses": statuses}}),
            Err(error) => json!({"history": {"statuses": null}, "error": error}),
        })
    }))
}

fn statuses(call: &Call, Request { history_kind, filter, tag }: &Request) -> Result<Vec<Value>> {
    let series = call.series();
    if series < Series::V4_0 {
        filter.check().map_err(|error| error.context("cannot validate status history filter"))?;
    }
    let wanted = match history_kind.as_str() {
        "unit" => None,
        "juju-unit" => Some(Reporter::Agent),
        "workload" => Some(Reporter::Workload),
        kind => {
            return Err(Error::not_supported(format!("history of kind {kind:?} in the sandbox")));
        }
    };
    let state = call.model.read();
    let unit = match state.unit(&wire::untag_unit(tag)?) {
        Ok(unit) => unit,
        // 4.0 searches a log, and does not look the unit up.
        Err(_) if series >= Series::V4_0 => return Ok(Vec::new()),
        Err(error) => return Err(error.context(format!("fetching status history for {tag:?}"))),
    };
    let mut entries = entries_of(unit, series);
    let delay = call.model.stalls().history_delay;
    let written_up_to = Timestamp::now().checked_sub(delay).unwrap_or(Timestamp::MIN);
    // The log that 4.0 searches is written late, and has nothing of a unit's first moment.
    if series >= Series::V4_0 {
        entries.retain(|(_, status)| status.since <= written_up_to && status.word != "allocating");
    }
    entries.retain(|(reporter, status)| {
        wanted.is_none_or(|wanted| wanted == *reporter) && filter.admits(status, series)
    });
    let size = usize::try_from(filter.size).ok().filter(|size| *size > 0).unwrap_or(usize::MAX);
    let latest = entries.iter().skip(entries.len().saturating_sub(size));
    Ok(latest.map(|(reporter, status)| describe(*reporter, status, series)).collect())
}

/// Before 4.0, a status that is set again only moves its entry's time.
fn entries_of(unit: &Unit, series: Series) -> Vec<&(Reporter, Status)> {
    let mut entries: Vec<&(Reporter, Status)> = Vec::new();
    for entry @ (reporter, status) in unit.history.entries() {
        let previous = entries.iter().rposition(|(earlier, _)| earlier == reporter);
        if let Some(index) = previous.filter(|index| entries[*index].1.says_the_same_as(status))
            && series < Series::V4_0
        {
            entries.remove(index);
        }
        entries.push(entry);
    }
    entries
}

impl Filter {
    fn check(&self) -> Result<()> {
        let fault = match (self.size > 0, self.date.is_some(), self.delta.is_some()) {
            (false, false, false) => "missing filter parameters",
            (true, true, _) => "Size and Date together",
            (true, _, true) => "Size and Delta together",
            (_, true, true) => "Date and Delta together",
            _ => return Ok(()),
        };
        Err(Error::not_valid(fault))
    }

    fn admits(&self, status: &Status, series: Series) -> bool {
        let age = Timestamp::now().duration_since(status.since);
        self.date.is_none_or(|date| status.since > date)
            && self.delta.is_none_or(|delta| age < SignedDuration::from_nanos(delta))
            && (series >= Series::V4_0 || !self.exclude.contains(&status.message))
    }
}

fn describe(reporter: Reporter, status: &Status, series: Series) -> Value {
    let data = json!(status.data);
    json!({
        "status": status.word,
        "info": status.message,
        "data": if series >= Series::V4_0 { wire::null_if_empty(data) } else { data },
        "since": status.since,
        "kind": if reporter == Reporter::Agent { "juju-unit" } else { "workload" },
        "version": "",
        "life": "",
    })
}
