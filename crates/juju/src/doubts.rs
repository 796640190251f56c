//! How long to retry a call that Juju refuses with no explanation.
//!
//! Such a refusal may be a failover or a lasting fault. It counts as transient at first, and as
//! permanent once the same call has had no other answer for [`PATIENCE`].

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const PATIENCE: Duration = Duration::from_secs(30);
/// An attempt that begins this long after the last one ended starts a new streak.
const LONGEST_GAP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct RetryWindow(Mutex<HashMap<String, Streak>>);

struct Streak {
    first: Instant,
    latest: Instant,
}

impl RetryWindow {
    /// Records that the attempt which started at `began` was refused, and returns whether to retry.
    pub fn should_retry(&self, call: String, began: Instant) -> bool {
        let now = Instant::now();
        let mut streaks = self.0.lock();
        streaks.retain(|_, streak| began.duration_since(streak.latest) < LONGEST_GAP);
        let streak = streaks.entry(call).or_insert(Streak { first: now, latest: now });
        streak.latest = now;
        now - streak.first < PATIENCE
    }

    /// Ends the streak of a call that got another answer. `call` is evaluated only if
    /// a streak exists.
    pub fn settle(&self, call: impl FnOnce() -> String) {
        let mut streaks = self.0.lock();
        if !streaks.is_empty() {
            streaks.remove(&call());
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    async fn refuse_for(doubts: &RetryWindow, call: &str, seconds: u64) -> bool {
        for _ in 0..seconds {
            doubts.should_retry(call.to_owned(), Instant::now());
            advance(Duration::from_secs(1)).await;
        }
        doubts.should_retry(call.to_owned(), Instant::now())
    }

    #[tokio::test(start_paused = true)]
    async fn only_an_unbroken_streak_of_one_call_is_final() {
        let doubts = RetryWindow::default();
        assert!(refuse_for(&doubts, "a", 29).await);
        doubts.settle(|| "a".to_owned());
        assert!(refuse_for(&doubts, "a", 29).await);
        assert!(!refuse_for(&doubts, "a", 1).await);
        assert!(refuse_for(&doubts, "b", 0).await);
        advance(LONGEST_GAP).await;
        assert!(refuse_for(&doubts, "a", 0).await);
    }
}
