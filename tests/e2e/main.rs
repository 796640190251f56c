//! Tests that drive the real binary. They share one test binary to keep builds short.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

/// Runs each of these functions as a test on every series of Juju.
macro_rules! on_each_series {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn juju_2_9() {
                super::$test("2.9").await;
            }

            #[tokio::test]
            async fn juju_3_6() {
                super::$test("3.6").await;
            }

            #[tokio::test]
            async fn juju_4_0() {
                super::$test("4.0").await;
            }
        }
    )+};
}

mod access;
mod actions;
mod applications;
mod assess;
mod bad_input;
mod bootstrap;
mod bundles;
mod charts;
mod cli;
mod cli_habits;
mod clouds;
mod clusters;
mod configuration;
mod connections;
mod controllers;
mod crashes;
mod deploy;
mod enrolment;
mod feed;
mod finding;
mod history;
mod input_limits;
mod instances;
mod load;
mod lost_answers;
mod machines;
mod manual;
mod models;
mod observability;
mod operations;
mod outside_clients;
mod readiness;
mod real_ways;
mod relations;
mod released_stores;
mod replicas;
mod repositories;
mod revisions;
mod sandbox;
mod scenarios;
mod secrets;
mod storage;
mod support;
mod topologies;
mod unfinished_operations;
mod units;
mod user_secrets;
mod users_files;
mod waiting;
