//! charmline: deploys and operates workloads through Juju, and streams true progress.

mod cli;
#[allow(dead_code)]
mod formats;

fn main() -> std::process::ExitCode {
    cli::main()
}
