//! What an action's process adds to its results.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};

use super::process::Finished;
use crate::sandbox::Series;

pub fn add(output: &mut Map<String, Value>, finished: Finished, series: Series) {
    output.insert("return-code".to_owned(), finished.status.code().unwrap_or(-1).into());
    for (name, mut bytes) in [("stdout", finished.stdout), ("stderr", finished.stderr)] {
        // 4.0 loses a last line that does not end.
        if series >= Series::V4_0 {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        }
        let text = String::from_utf8(bytes).unwrap_or_else(|binary| {
            output.insert(format!("{name}-encoding"), "base64".into());
            BASE64_STANDARD.encode(binary.as_bytes())
        });
        if !text.is_empty() {
            output.insert(name.to_owned(), text.into());
        }
    }
}
