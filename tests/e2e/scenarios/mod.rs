//! The Juju facade, through gRPC alone, on every series of the sandbox and on a real controller.
//!
//! A scenario injects no fault and reads nothing of the sandbox, so that it can run against any
//! controller. `docs/developing/testing.md` tells how.

/// Runs each of these functions, which take a [`Stage`], as a test on every series, and as an
/// ignored test named `live`.
macro_rules! scenarios {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use crate::scenarios::Stage;

            #[tokio::test]
            async fn juju_2_9() {
                Stage::on_sandbox("2.9").await.perform(super::$scenario).await;
            }

            #[tokio::test]
            async fn juju_3_6() {
                Stage::on_sandbox("3.6").await.perform(super::$scenario).await;
            }

            #[tokio::test]
            async fn juju_4_0() {
                Stage::on_sandbox("4.0").await.perform(super::$scenario).await;
            }

            #[tokio::test]
            #[ignore = "needs a controller, named by CHARMLINE_LIVE_JUJU_DATA"]
            async fn live() {
                Stage::live().await.perform(super::$scenario).await;
            }
        }
    )+};
}

/// Runs each of these functions as an ignored test named `live`, through a function that sets up
/// what the sandbox cannot give.
macro_rules! live_scenarios {
    ($setting:ident: $($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            #[ignore = "needs the rig; see `scripts/test --real`"]
            async fn live() {
                super::$setting(super::$scenario).await;
            }
        }
    )+};
}

mod actions;
mod applications;
mod controllers;
mod crashes;
mod evidence;
mod following;
mod forwarding;
mod instances;
mod machines;
mod models;
mod options;
mod pods;
mod relations;
mod repositories;
mod rig;
mod secrets;
mod settings;
mod soak;
mod stage;
mod storage;
mod suite;
mod units;
mod waits;

use stage::Stage;
