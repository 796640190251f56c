//! When a failed change is undone, for how long, and what its caller is told.

use super::{MOMENT, Rig, Script, TIMEOUT, pass};
use crate::engine::undo::UNDO_LIMIT;
use crate::engine::{Aftermath, Recovery, Undoable};
use crate::failure::{Failure, Reason};

/// An atomic change that fails, and is undone, when the test says so.
struct Change<'a>(&'a Script);

impl Undoable for Change<'_> {
    type Output = ();

    fn is_atomic(&self) -> bool {
        true
    }

    fn has_begun(&self) -> bool {
        true
    }

    fn result(&self) -> Option<()> {
        None
    }

    async fn apply(&self) -> Result<(), Failure> {
        self.0.note("applying");
        self.0.until("fail").await;
        Err(Reason::WorkloadFailed.because("the hook failed"))
    }

    async fn record_failure(&self, _: &Failure) -> Result<(), Failure> {
        match self.0.count("lose the records") {
            0 => Ok(()),
            _ => Err(Reason::ControllerNotFound.because("no controller")),
        }
    }

    async fn undo(&self) -> Result<Recovery, Failure> {
        self.0.note("undoing");
        self.0.until("finish undoing").await;
        Ok(Recovery::Ready)
    }

    fn is_undone(&self) -> bool {
        self.0.count("changed back") > 0
    }

    fn describe(&self, aftermath: Aftermath<'_>) -> String {
        match aftermath {
            Aftermath::Untouched => "Untouched".to_owned(),
            Aftermath::Kept => "Kept".to_owned(),
            Aftermath::Undone(_) => "Undone".to_owned(),
            Aftermath::NotUndone { obstacle } => format!("Not undone: {obstacle}"),
            Aftermath::UndoCutShort { cause } => cause.to_owned(),
        }
    }
}

async fn applying() -> (Rig, String) {
    let rig = Rig::new(|script, operation| {
        Box::pin(async move { operation.apply_or_undo(&Change(script)).await })
    })
    .await;
    *rig.script.clean_up.lock() = |script, operation, why, failure| {
        Box::pin(async move {
            operation.end_interrupted(&Change(script), why, failure).await.unwrap_err()
        })
    };
    let id = rig.start_until("applying").await;
    (rig, id)
}

#[tokio::test(start_paused = true)]
async fn a_restart_goes_on_undoing() {
    let (mut rig, id) = applying().await;
    rig.script.note("fail");
    rig.script.until("undoing").await;
    rig.restart().await;
    rig.script.note("finish undoing");
    let failure = rig.failure(&id, Reason::WorkloadFailed).await;
    assert_eq!(
        (&*failure.message, &*failure.metadata["undone"]),
        ("the hook failed. Undone", "true")
    );
    assert_eq!(rig.script.count("applying"), 1);
}

#[tokio::test(start_paused = true)]
async fn the_first_failure_outlives_a_failure_to_record_it() {
    let (rig, id) = applying().await;
    rig.script.note("lose the records");
    rig.script.note("fail");
    let failure = rig.failure(&id, Reason::WorkloadFailed).await;
    assert_eq!(
        failure.message,
        "the hook failed. The failure could not be recorded: no controller"
    );
}

#[tokio::test(start_paused = true)]
async fn the_first_failure_outlives_a_cancel_during_the_undoing() {
    let (rig, id) = applying().await;
    rig.script.note("fail");
    rig.script.until("undoing").await;
    rig.cancel(&id).await;
    rig.script.until("interrupted").await;
    rig.script.note("finish undoing");
    assert_eq!(rig.failure(&id, Reason::WorkloadFailed).await.message, "the hook failed. Undone");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_change_is_undone_until_shortly_after_its_deadline() {
    for (time, ending) in [(TIMEOUT, "Undone"), (TIMEOUT + UNDO_LIMIT + MOMENT, "Time ran out")] {
        let (rig, id) = applying().await;
        rig.cancel(&id).await;
        rig.script.until("undoing").await;
        pass(time).await;
        rig.script.note("finish undoing");
        let failure = rig.failure(&id, Reason::Cancelled).await;
        assert!(failure.message.ends_with(ending), "{failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_forced_operation_leaves_a_change_as_it_is() {
    let (rig, id) = applying().await;
    rig.submit(true, None).await.unwrap();
    assert!(rig.failure(&id, Reason::Superseded).await.message.ends_with("Kept"));
    assert_eq!(rig.script.count("undoing"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_forced_operation_ends_the_undoing_that_a_cancel_began() {
    let (rig, id) = applying().await;
    rig.cancel(&id).await;
    rig.script.until("undoing").await;
    rig.submit(true, None).await.unwrap();
    let failure = rig.failure(&id, Reason::Cancelled).await;
    assert!(failure.message.ends_with("A forced removal took over"), "{failure}");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_change_waits_for_its_workloads_while_there_is_time() {
    for (time, ready) in [(TIMEOUT, "true"), (TIMEOUT + UNDO_LIMIT + MOMENT, "unknown")] {
        let (rig, id) = applying().await;
        rig.cancel(&id).await;
        rig.script.until("undoing").await;
        rig.script.note("changed back");
        pass(time).await;
        rig.script.note("finish undoing");
        let metadata = rig.failure(&id, Reason::Cancelled).await.metadata;
        assert_eq!([&metadata["undone"], &metadata["ready"]], ["true", ready]);
    }
}
