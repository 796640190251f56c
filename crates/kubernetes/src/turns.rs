//! Limits how many followers read one collection at a time. Each read in flight has a connection
//! and a thread of its own, and a thousand waits may begin together.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::{CALL_TIMEOUT, Collection};

const CONCURRENT_READS: usize = 16;

/// Each collection has its own queue, so that one which hangs holds up no other.
#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<Collection, Weak<Semaphore>>>);

impl Turns {
    /// A reader that has queued for as long as a call may take goes ahead without a turn.
    pub async fn take(&self, collection: &Collection) -> Option<OwnedSemaphorePermit> {
        timeout(CALL_TIMEOUT, self.queue_of(collection).acquire_owned()).await.ok()?.ok()
    }

    fn queue_of(&self, collection: &Collection) -> Arc<Semaphore> {
        let mut queues = self.0.lock();
        queues.get(collection).and_then(Weak::upgrade).unwrap_or_else(|| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = Arc::new(Semaphore::new(CONCURRENT_READS));
            queues.insert(collection.clone(), Arc::downgrade(&queue));
            queue
        })
    }
}
