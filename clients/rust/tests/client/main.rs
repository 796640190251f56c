//! Tests against the server that `CHARMLINE_BIN` names.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod admission;
#[path = "../../../../crates/testing/src/certificates.rs"]
mod certificates;
mod methods;
mod operations;
mod proxy;
mod server;
mod sources;
mod transports;
mod values;
