//! Other programs and protocols that workflows drive.

pub mod helm;
pub mod http;
pub mod juju_cli;
mod lines;
pub mod program;
pub mod ssh;
pub mod terraform;
