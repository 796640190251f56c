//! charmline: deploys and operates workloads through Juju, and streams true progress while it
//! does. `docs/architecture.md` tells how the parts fit.

mod access;
mod api;
mod caller;
mod cli;
mod failure;
mod formats;
mod juju;
mod kubernetes;
mod operations;
mod proto;
mod sandbox;
mod server;
mod store;
mod telemetry;
mod tools;
mod workflows;

#[cfg(test)]
#[path = "../tests/e2e/support/prerequisites.rs"]
#[allow(dead_code)]
mod prerequisites;
#[cfg(test)]
mod properties;

#[cfg(test)]
#[path = "../tests/e2e/support/postgres.rs"]
#[allow(dead_code)]
mod postgres;

fn main() -> std::process::ExitCode {
    // A sandbox's charms call this same binary under the names of Juju's hook tools.
    sandbox::run_as_hook_tool().unwrap_or_else(cli::main)
}
