//! What an action's process adds to its results.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::process::Finished;

/// Juju passes on a long line in pieces of this size.
const PIECE_BYTES: usize = 4096;

pub fn add(output: &mut Map<String, Value>, finished: Finished) {
    output.insert("return-code".to_owned(), finished.status.code().unwrap_or(-1).into());
    for (name, mut bytes) in [("stdout", finished.stdout), ("stderr", finished.stderr)] {
        // Juju stops listening before it has the rest of a last line that does not end.
        let unended = bytes.iter().rev().take_while(|byte| **byte != b'\n').count();
        bytes.truncate(bytes.len() - unended % PIECE_BYTES);
        let text = String::from_utf8(bytes).unwrap_or_else(|binary| {
            output.insert(format!("{name}-encoding"), "base64".into());
            BASE64_STANDARD.encode(binary.as_bytes())
        });
        if !text.is_empty() {
            output.insert(name.to_owned(), text.into());
        }
    }
}
