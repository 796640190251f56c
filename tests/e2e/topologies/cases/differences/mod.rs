//! Where the translation departs from MiCADO's on purpose.

mod kube;
mod peers;
mod terraform;

use serde_json::Value;

pub struct Difference {
    /// The name of the files that it is about, or how their names end.
    pub file: &'static str,
    pub what: &'static str,
    /// Turns MiCADO's file into ours. Null stands for a file that is not written.
    pub apply: fn(case: &str, expected: &mut Value),
}

/// In the order in which they are applied.
pub fn all() -> impl Iterator<Item = &'static Difference> {
    [kube::DIFFERENCES, terraform::DIFFERENCES, peers::DIFFERENCES].into_iter().flatten()
}
