//! Sends one sequence of calls to a real controller and to the sandbox of its series, and compares
//! the shapes and error codes of the replies. `docs/developing/sandbox.md` explains the known differences.

mod known;
mod sequence;
mod transcript;

use std::path::PathBuf;
use std::time::Duration;

use self::transcript::differences;
use super::raw::{ALL_SERIES, Target, text};
use crate::support::sandbox::Sandbox;

const REAL_PATIENCE: Duration = Duration::from_secs(900);

#[tokio::test]
#[ignore = "needs a controller, named by CHARMLINE_LIVE_JUJU_DATA"]
async fn live() {
    let store = std::env::var_os("CHARMLINE_LIVE_JUJU_DATA").map(PathBuf::from);
    let store = store.expect("CHARMLINE_LIVE_JUJU_DATA must name a client store");
    let real = Target { patience: REAL_PATIENCE, ..Target::of(&store) };
    let version = text(&real.log_in("/api").await.login["server-version"]);
    let series = ALL_SERIES.into_iter().find(|series| version.starts_with(series));
    let series = series.unwrap_or_else(|| panic!("the sandbox does not play Juju {version}"));

    let sandbox = Sandbox::start(series).await;
    let copy = sequence::run(&Target::of(sandbox.juju_data()), series).await;
    let original = sequence::run(&real, series).await;
    if let Some(folder) = std::env::var_os("CHARMLINE_TRANSCRIPTS").map(PathBuf::from) {
        original.save(&folder.join(format!("{series}-juju.json")));
        copy.save(&folder.join(format!("{series}-sandbox.json")));
    }
    let mut found = differences(&original, &copy);
    found.retain(|difference| !known::is_known(difference));
    let report: Vec<String> = found.iter().map(ToString::to_string).collect();
    assert!(found.is_empty(), "the sandbox differs from Juju {version}:\n{}", report.join("\n"));
}

/// Keeps the sequence in working order where there is no real controller.
#[tokio::test]
async fn the_sequence_runs_on_every_series_and_tells_them_apart() {
    let mut transcripts = Vec::new();
    for series in ALL_SERIES {
        let sandbox = Sandbox::start(series).await;
        transcripts.push(sequence::run(&Target::of(sandbox.juju_data()), series).await);
    }
    let found = differences(&transcripts[1], &transcripts[2]);
    let is_lost_code = |it: &&transcript::Difference| it.place == "AddRelation again: error-code";
    assert!(!known::is_known(found.iter().find(is_lost_code).unwrap()));
}
