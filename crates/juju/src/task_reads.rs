//! Reads the tasks of a model for all who follow some, in as few calls as their outputs allow.
//!
//! A reply has each task's whole output, and one that is too large breaks its connection. So these
//! calls have a connection of their own, where that harms nobody else.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::facades::actions::{READ, Task, task_tags};
use super::link::SharedSession;
use super::shared_call::SharedCall;
use super::wire::Bulk;
use super::{Error, Refusal};

const TASKS_PER_CALL: usize = 200;

type Reading = Result<Task, Refusal>;
/// Each caller takes its own tasks out, so that no output is copied or kept.
type Readings = Arc<Mutex<HashMap<String, Reading>>>;

pub(super) struct TaskReads {
    link: SharedSession,
    /// The ids that the next call is to read.
    wanted: Mutex<BTreeSet<String>>,
    call: SharedCall<Result<Readings, Error>>,
}

impl TaskReads {
    pub fn new(link: SharedSession) -> Self {
        Self { link, wanted: Mutex::default(), call: SharedCall::prompt() }
    }

    pub async fn read(&self, ids: &[String]) -> Result<Vec<Reading>, Error> {
        let mut readings: Vec<Option<Reading>> = vec![None; ids.len()];
        // A call lacks some if their caller came too late, or another caller took them first.
        while readings.iter().any(Option::is_none) {
            let lacking = ids.iter().zip(&readings).filter(|(_, reading)| reading.is_none());
            self.wanted.lock().extend(lacking.map(|(id, _)| id.clone()));
            let shared = self.call.join(self.read_wanted()).await?;
            for (id, reading) in ids.iter().zip(&mut readings).filter(|(_, it)| it.is_none()) {
                *reading = shared.lock().remove(id);
            }
        }
        Ok(readings.into_iter().flatten().collect())
    }

    async fn read_wanted(&self) -> Result<Readings, Error> {
        let wanted = Vec::from_iter(std::mem::take(&mut *self.wanted.lock()));
        let mut batches: Vec<&[String]> = wanted.chunks(TASKS_PER_CALL).collect();
        let mut readings = HashMap::new();
        while let Some(ids) = batches.pop() {
            match (self.link.read::<Bulk<Task>>(READ, &task_tags(ids)).await, ids) {
                (Err(error @ Error::TooLarge { .. }), [id]) => {
                    let refusal = Refusal { message: error.to_string(), code: String::new() };
                    readings.insert(id.clone(), Err(refusal));
                }
                (Err(Error::TooLarge { .. }), _) => {
                    batches.extend(ids.chunks(ids.len().div_ceil(8)))
                }
                (reply, _) => {
                    readings.extend(ids.iter().cloned().zip(reply?.items(READ, ids.len())?))
                }
            }
        }
        Ok(Arc::new(Mutex::new(readings)))
    }
}
