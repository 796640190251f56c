//! Unit agents. Each runs its charm's hooks and actions, one at a time, as real processes.

mod context;
mod enrolment;
mod hooks;
mod host;
mod machine_task;
mod process;
mod snapshot;
mod task_output;
mod tool_socket;
mod tools;
mod unit_agent;
mod writes;

use std::collections::HashSet;
use std::sync::Arc;

use tokio::task::JoinSet;

pub use self::enrolment::provisioning_script;
pub use self::host::Host;
pub use self::machine_task::run_on_machine;
pub use self::tool_socket::{run_as_hook_tool, serve_hook_tools};
use super::model::{Life, Model};

/// Gives each unit an agent, until the model is dead or the sandbox stops. Returns once every
/// agent has cleaned up.
pub async fn supervise(host: &Arc<Host>, model: &Arc<Model>) {
    let mut agents = JoinSet::new();
    let mut staffed = HashSet::new();
    loop {
        let arrivals = model.wait_for(|state| {
            let arrivals = (state.units.values())
                .filter(|unit| !staffed.contains(&unit.serial) && state.has_agent(unit));
            let arrivals: Vec<_> = arrivals.map(|unit| (unit.name.clone(), unit.serial)).collect();
            (!arrivals.is_empty() || state.lifecycle.life == Life::Dead).then_some(arrivals)
        });
        let arrivals = host.stopping.run_until_cancelled(arrivals).await.unwrap_or_default();
        if arrivals.is_empty() {
            break;
        }
        for (unit, serial) in arrivals {
            staffed.insert(serial);
            agents.spawn(unit_agent::run(host.clone(), model.clone(), unit, serial));
        }
    }
    while agents.join_next().await.is_some() {}
}
