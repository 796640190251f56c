//! charmline: deploys and operates workloads through Juju, and streams true progress while it
//! does. `docs/developing/architecture.md` tells how the parts fit.

mod access;
mod api;
mod caller;
mod charts;
mod cli;
mod deployment;
mod engine;
mod failure;
mod inventory;
mod proto;
mod readiness;
mod redaction;
mod server;
mod topologies;
mod views;
mod workflows;

fn main() -> std::process::ExitCode {
    // A sandbox's charms call this same binary under the names of Juju's hook tools.
    sandbox::run_as_hook_tool().unwrap_or_else(cli::main)
}
