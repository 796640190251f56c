//! What the process of an action or a command adds to its results.

use std::io;
use std::os::unix::process::ExitStatusExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::process::Finished;
use crate::model::{TaskState, Tasks};

/// Juju passes on a long line in pieces of this size.
const PIECE_BYTES: usize = 4096;

pub fn add(output: &mut Map<String, Value>, mut finished: Finished) {
    for bytes in [&mut finished.stdout, &mut finished.stderr] {
        // Juju stops listening before it has the rest of a last line that does not end.
        let unended = bytes.iter().rev().take_while(|byte| **byte != b'\n').count();
        bytes.truncate(bytes.len() - unended % PIECE_BYTES);
    }
    let code = finished.status.code().unwrap_or(-1);
    add_whole(output, code, finished);
}

/// A command that has run is completed, whatever its exit code and even if it was cancelled.
pub fn end_command(tasks: &mut Tasks, id: u64, outcome: io::Result<Finished>) {
    let end = if outcome.is_ok() { TaskState::Completed } else { TaskState::Failed };
    match (tasks.advance(id, end), outcome) {
        (Some(task), Ok(finished)) => {
            let by_signal = finished.status.signal().map(|signal| 128 + signal);
            add_whole(
                &mut task.output,
                finished.status.code().or(by_signal).unwrap_or(-1),
                finished,
            );
        }
        (Some(task), Err(error)) => task.message = error.to_string(),
        (None, _) => {}
    }
}

fn add_whole(output: &mut Map<String, Value>, code: i32, finished: Finished) {
    output.insert("return-code".to_owned(), code.into());
    for (name, bytes) in [("stdout", finished.stdout), ("stderr", finished.stderr)] {
        let text = String::from_utf8(bytes).unwrap_or_else(|binary| {
            output.insert(format!("{name}-encoding"), "base64".into());
            BASE64_STANDARD.encode(binary.as_bytes())
        });
        if !text.is_empty() {
            output.insert(name.to_owned(), text.into());
        }
    }
}
