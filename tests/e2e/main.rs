//! Tests that drive the real binary. They share one test binary to keep builds short.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod sandbox;
mod support;
