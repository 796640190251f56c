//! Coalesces concurrent requests into one call. A caller never gets the result of a call that began
//! before it asked.

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// The delay for each caller of the last call beyond the first. A lone caller never waits, and many
/// callers are batched into far fewer calls.
const PAUSE_PER_CALLER: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Delays the next call so that callers can join it. The last call started at `began` and served
/// `crowd` callers.
pub(super) async fn pause_for_crowd(began: Instant, crowd: usize) {
    let others = u32::try_from(crowd.saturating_sub(1)).unwrap_or(u32::MAX);
    let due = began + PAUSE_PER_CALLER.saturating_mul(others).min(LONGEST_PAUSE);
    // A timer that is already due would still cost up to a millisecond.
    if Instant::now() < due {
        sleep_until(due).await;
    }
}

pub(super) struct SharedCall<T> {
    latest: Mutex<Option<Answer<T>>>,
    pauses: bool,
}

struct Answer<T> {
    began: Instant,
    callers: usize,
    value: T,
}

impl<T: Clone> SharedCall<T> {
    /// Adds no delay: callers share a call only if they queued behind the previous one.
    pub fn prompt() -> Self {
        Self { latest: Mutex::new(None), pauses: false }
    }

    /// Delays a call briefly under load, so that more callers share it.
    pub fn gathering() -> Self {
        Self { latest: Mutex::new(None), pauses: true }
    }

    /// Returns the result of a call that begins after this request: another caller's,
    /// or else `call`.
    pub async fn join(&self, call: impl Future<Output = T>) -> T {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        match &mut *latest {
            Some(answer) if answer.began > asked => {
                answer.callers += 1;
                return answer.value.clone();
            }
            Some(stale) if self.pauses => pause_for_crowd(stale.began, stale.callers).await,
            _ => {}
        }
        let began = Instant::now();
        latest.insert(Answer { began, callers: 1, value: call.await }).value.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_makes_few_calls_and_nobody_gets_an_answer_from_before_they_asked() {
        let (shared, calls) = (SharedCall::gathering(), AtomicUsize::new(0));
        let call = async || {
            let began = Instant::now();
            calls.fetch_add(1, Ordering::Relaxed);
            sleep(Duration::from_millis(2)).await;
            began
        };
        let caller = async |number: u64| {
            sleep(Duration::from_millis(number / 3)).await;
            let asked = Instant::now();
            assert!(shared.join(call()).await >= asked);
        };
        join_all((0..1000).map(caller)).await;
        assert!(calls.into_inner() < 15);
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_in_a_hurry_waits_only_for_the_call_under_way_and_its_own() {
        let (shared, start) = (SharedCall::prompt(), Instant::now());
        for _ in 0..2 {
            let call = async || sleep(Duration::from_millis(2)).await;
            join_all((0..100).map(|_| shared.join(call()))).await;
        }
        assert_eq!(start.elapsed(), Duration::from_millis(8));
    }
}
