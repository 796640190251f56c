//! Hands log lines to a thread, so that a destination that is stuck or broken holds up nobody.
//!
//! Logging never waits for the destination. When the queue is full, whole lines are
//! dropped and counted.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;
use std::{mem, thread};

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;

const MAX_QUEUED_BYTES: usize = 4 << 20;

pub struct LogQueue {
    state: Mutex<State>,
    changed: Condvar,
    dropped: Counter,
}

#[derive(Default)]
struct State {
    queued: Vec<u8>,
    writing: bool,
}

impl LogQueue {
    /// Lines that do not fit in the queue, or that `destination` refuses, are counted in `dropped`.
    pub fn to(destination: impl Write + Send + 'static, dropped: Counter) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self { state: Mutex::default(), changed: Condvar::new(), dropped });
        let drained = queue.clone();
        thread::Builder::new().name("logs".into()).spawn(move || drained.drain(destination))?;
        Ok(queue)
    }

    /// Blocks until all is written, or for `limit`.
    pub fn wait_until_empty(&self, limit: Duration) {
        let busy = |state: &mut State| state.writing || !state.queued.is_empty();
        self.changed.wait_while_for(&mut self.state.lock(), busy, limit);
    }

    fn drain(&self, mut destination: impl Write) {
        loop {
            for line in self.next_batch().split_inclusive(|&byte| byte == b'\n') {
                if destination.write_all(line).is_err() {
                    self.dropped.inc();
                }
            }
        }
    }

    fn next_batch(&self) -> Vec<u8> {
        let mut state = self.state.lock();
        state.writing = false;
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.queued.is_empty());
        state.writing = true;
        mem::take(&mut state.queued)
    }
}

/// Each write is a whole line, which is kept or dropped as one.
impl Write for &LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut state = self.state.lock();
        if state.queued.len() + line.len() > MAX_QUEUED_BYTES {
            self.dropped.inc();
        } else {
            state.queued.extend_from_slice(line);
            self.changed.notify_all();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_stuck_reader_costs_whole_lines_and_each_is_counted() {
        let ((reader, writer), dropped) = (io::pipe().unwrap(), Counter::default());
        let queue = LogQueue::to(writer, dropped.clone()).unwrap();
        let line = format!("{}\n", "x".repeat(1023));
        let sent = 3 * MAX_QUEUED_BYTES / line.len();
        for _ in 0..sent {
            (&*queue).write_all(line.as_bytes()).unwrap();
        }
        assert!(dropped.get() > 0);

        let kept = sent - dropped.get() as usize;
        let mut lines = BufReader::new(reader).lines();
        assert!(lines.by_ref().take(kept).all(|read| read.unwrap() == line.trim_end()));
        (&*queue).write_all(b"later\n").unwrap();
        assert_eq!(lines.next().unwrap().unwrap(), "later");
    }

    #[test]
    fn lines_that_cannot_be_written_are_counted() {
        let (full, dropped) = (io::Cursor::new([0_u8; 0]), Counter::default());
        let queue = LogQueue::to(full, dropped.clone()).unwrap();
        (&*queue).write_all(b"one\n").unwrap();
        (&*queue).write_all(b"two\n").unwrap();
        queue.wait_until_empty(Duration::from_secs(60));
        assert_eq!(dropped.get(), 2);
    }
}
