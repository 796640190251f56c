//! Keeps the connections of the models that were used last, and of no others that are idle.
//!
//! The limit is for the whole process, as file descriptors are.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};

use super::Model;

const MOST_MODELS: u64 = 256;
/// A model has up to two connections, so idle ones take at most a quarter of the descriptors.
const DESCRIPTORS_PER_MODEL: u64 = 8;

static LIMIT: LazyLock<usize> = LazyLock::new(|| {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (descriptors / DESCRIPTORS_PER_MODEL).min(MOST_MODELS) as usize
});
/// The latest is first. A model's connections close when the last handle to it is dropped.
static RECENT: Mutex<VecDeque<Arc<Model>>> = Mutex::new(VecDeque::new());

pub(super) fn keep(model: &Arc<Model>) {
    let mut recent = RECENT.lock();
    recent.retain(|other| !Arc::ptr_eq(other, model));
    recent.push_front(model.clone());
    recent.truncate(*LIMIT);
}

pub(super) fn release(is_unwanted: impl Fn(&Arc<Model>) -> bool) {
    RECENT.lock().retain(|model| !is_unwanted(model));
}
