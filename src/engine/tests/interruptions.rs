//! The races of cancel, deadline, lease and shield.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use tokio::time::Instant;

use super::{KINDS, MOMENT, Rig, Run, Script, TIMEOUT, pass};
use crate::caller::{Effect, Permission, Role};
use crate::engine::ownership::LeaseTerm;
use crate::engine::runner::{CLEAN_UP_LIMIT, SHIELD_GRACE, SHIELD_GRACE_AT_EXPIRY};
use crate::engine::{Claim, Kind, Operation, Planned, Workflow};
use crate::failure::{Failure, Reason};
use crate::proto::Outcome;

/// Makes a call that ends when the test notes "answer", and then another.
const TWO_CALLS: Run = |script, operation| {
    Box::pin(async move {
        let first = async {
            script.note("first call");
            script.until("answer").await;
            script.note("first answered");
        };
        operation.shield(first).await;
        operation.shield(async { script.note("second call") }).await;
        Ok(())
    })
};

#[tokio::test(start_paused = true)]
async fn a_cancel_waits_for_the_call_in_flight_and_lets_no_other_begin() {
    let rig = Rig::new(TWO_CALLS).await;
    let id = rig.start_until("first call").await;
    rig.cancel(&id).await;
    pass(SHIELD_GRACE - MOMENT).await;
    rig.script.note("answer");
    rig.failure(&id, Reason::Cancelled).await;
    assert_eq!(
        *rig.script.notes.borrow(),
        ["first call", "answer", "first answered", "interrupted"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_outlasts_its_grace_is_dropped() {
    let rig = Rig::new(TWO_CALLS).await;
    let id = rig.start_until("first call").await;
    rig.cancel(&id).await;
    pass(SHIELD_GRACE + MOMENT).await;
    rig.failure(&id, Reason::Cancelled).await;
    assert_eq!(rig.script.count("first answered"), 0);
}

#[tokio::test(start_paused = true)]
async fn the_grace_is_short_at_the_deadline_and_a_later_cancel_changes_nothing() {
    let rig = Rig::new(TWO_CALLS).await;
    let id = rig.start_until("first call").await;
    pass(TIMEOUT).await;
    rig.cancel(&id).await;
    assert_eq!(rig.script.count("interrupted"), 0);
    pass(SHIELD_GRACE_AT_EXPIRY + MOMENT).await;
    assert_eq!(rig.script.count("interrupted"), 1);
    rig.failure(&id, Reason::Timeout).await;
}

#[tokio::test(start_paused = true)]
async fn work_whose_last_call_is_answered_within_the_grace_keeps_its_outcome() {
    let rig = Rig::new(|script, operation| {
        Box::pin(operation.shield(async {
            script.note("call");
            script.until("answer").await;
            Ok(())
        }))
    })
    .await;
    let id = rig.start_until("call").await;
    rig.cancel(&id).await;
    pass(MOMENT).await;
    rig.script.note("answer");
    rig.end(&id).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_clean_up_that_hangs_is_ended_after_the_deadline() {
    let rig = Rig::new(|script, _| {
        script.note("running");
        Box::pin(pending())
    })
    .await;
    *rig.script.clean_up.lock() = |_, _, _, _| Box::pin(pending());
    let id = rig.start_until("running").await;
    rig.cancel(&id).await;
    rig.script.until("interrupted").await;
    pass(TIMEOUT + CLEAN_UP_LIMIT + MOMENT).await;
    rig.failure(&id, Reason::Cancelled).await;
}

#[tokio::test(start_paused = true)]
async fn no_call_begins_while_the_lease_has_lapsed() {
    let rig = Rig::new(TWO_CALLS).await;
    let renew = || {
        let term = LeaseTerm { until: Instant::now() + 10 * MOMENT, adopts_from: Instant::now() };
        rig.engine.lease_term.send_replace(Some(term));
    };
    renew();
    let id = rig.start_until("first call").await;
    pass(11 * MOMENT).await;
    rig.script.note("answer");
    pass(MOMENT).await;
    assert_eq!([rig.script.count("first answered"), rig.script.count("second call")], [1, 0]);
    renew();
    rig.end(&id).await.unwrap();
    assert_eq!(rig.script.count("second call"), 1);
}

/// Remembers a lookup, and then waits for the test.
const LOOK_AND_WAIT: Run = |script, operation| {
    Box::pin(async move {
        script.note("run");
        let look = async {
            script.note("look");
            Ok::<_, Infallible>(7)
        };
        assert_eq!(operation.remember("look", look).await, Ok(7));
        script.note("waiting");
        script.until("go on").await;
        Ok(())
    })
};

#[tokio::test(start_paused = true)]
async fn a_resumed_operation_starts_from_the_top_with_what_it_remembered() {
    let mut rig = Rig::new(LOOK_AND_WAIT).await;
    let id = rig.start_until("waiting").await;
    rig.restart().await;
    rig.script.note("go on");
    rig.end(&id).await.unwrap();
    assert_eq!([rig.script.count("run"), rig.script.count("look")], [2, 1]);
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_was_cancelled_while_nobody_ran_it_is_not_run_again() {
    let mut rig = Rig::new(LOOK_AND_WAIT).await;
    let id = rig.start_until("waiting").await;
    rig.replace_engine(KINDS).await;
    rig.cancel(&id).await;
    rig.engine.adopt().await.unwrap();
    rig.failure(&id, Reason::Cancelled).await;
    assert_eq!(rig.script.count("run"), 1);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_not_listed_is_neither_started_nor_lost() {
    let mut rig = Rig::new(LOOK_AND_WAIT).await;
    let id = rig.start_until("waiting").await;
    rig.replace_engine(&[]).await;
    rig.engine.adopt().await.unwrap();
    assert_eq!(rig.submit(true, None).await.unwrap_err().reason, Reason::Internal);
    rig.restart().await;
    rig.script.note("go on");
    rig.end(&id).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_no_server_can_run_frees_its_locks_once_it_is_asked_to_stop() {
    /// The same kind, as a version that cannot read its plan knows it.
    struct Older;

    impl Workflow<Script> for Older {
        const KIND: &'static str = "Scripted";
        type Request = ();
        type Plan = u8;

        fn claim(_: &Script, (): &()) -> Result<Claim, Failure> {
            unreachable!()
        }

        async fn plan(_: &Script, _: &str, (): ()) -> Result<Planned<u8>, Failure> {
            unreachable!()
        }

        async fn run(_: &Script, _: &Operation, _: &u8) -> Result<Outcome, Failure> {
            unreachable!()
        }
    }
    static OLDER: &[Kind<Script>] =
        &[Kind::of::<Older>(Permission { role: Role::Operator, effect: Effect::Changes })];

    for (kinds, cause) in [(&[][..], "no workflow Scripted"), (OLDER, "plan cannot be read")] {
        let mut rig = Rig::new(LOOK_AND_WAIT).await;
        let id = rig.start_until("waiting").await;
        rig.replace_engine(kinds).await;
        rig.engine.adopt().await.unwrap();
        while rig.engine.store.unowned().await.unwrap().is_empty() {}
        let holder = async || {
            rig.engine.end_overdue_declined().await.unwrap();
            rig.engine.store.lock_holder("it").await.unwrap()
        };
        pass(20 * MOMENT).await;
        assert!(holder().await.is_some());
        rig.cancel(&id).await;
        assert!(holder().await.is_none());
        assert!(rig.failure(&id, Reason::Internal).await.message.contains(cause));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_new_headline_holds_off_the_progress_timeout() {
    const SILENCE: Duration = Duration::from_secs(10);
    let rig = Rig::new(|script, operation| {
        Box::pin(async move {
            for (said, cue, awaited) in [("1", "a", "db"), ("2", "b", "web"), ("3", "c", "web")] {
                operation.waiting_for(awaited).await;
                script.note(said);
                script.until(cue).await;
            }
            Ok(())
        })
    })
    .await;
    let id = rig.submit(false, Some(SILENCE)).await.unwrap();
    for (said, cue) in [("1", "a"), ("2", "b")] {
        rig.script.until(said).await;
        pass(SILENCE - MOMENT).await;
        rig.script.note(cue);
    }
    rig.script.until("3").await;
    pass(2 * MOMENT).await;
    let failure = rig.failure(&id, Reason::NoProgress).await;
    assert!(failure.message.ends_with("Outstanding: waiting for web"), "{failure}");
}
