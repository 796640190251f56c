//! What charms printed and logged. It may hold secrets, so it stays in memory and out of tracing.

use std::collections::VecDeque;

use parking_lot::Mutex;

const MAX_LINES: usize = 5000;
const MAX_LINE_BYTES: usize = 4096;

#[derive(Default)]
pub struct DebugLog(Mutex<VecDeque<String>>);

impl DebugLog {
    pub fn append(&self, unit: &str, source: &str, text: &str) {
        let mut lines = self.0.lock();
        for line in text.lines() {
            if lines.len() == MAX_LINES {
                lines.pop_front();
            }
            let line = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
            lines.push_back(format!("{unit} {source}: {line}"));
        }
    }

    pub fn lines(&self) -> Vec<String> {
        self.0.lock().iter().cloned().collect()
    }
}
