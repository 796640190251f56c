//! The limits that stop alias bombs, and how a file is told that it has passed one.

pub const MAX_DEPTH: usize = 64;
pub const MAX_DOCUMENTS: usize = 1024;
/// The limit for anchors, for aliases and for merge keys, each counted separately.
pub const MAX_ALIASES: usize = 50_000;
/// This limit and the next count an alias's content each time that the alias is used.
pub const MAX_VALUES: usize = 250_000;
pub const MAX_SCALAR_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Limit {
    #[error("it is nested deeper than the limit of {MAX_DEPTH} levels")]
    Depth,
    #[error("it has more than the limit of {MAX_DOCUMENTS} documents")]
    Documents,
    #[error("it has more than the limit of {MAX_ALIASES} anchors, aliases or merge keys")]
    Aliases,
    #[error("with aliases expanded, it has more than the limit of {MAX_VALUES} values")]
    Values,
    #[error("with aliases expanded, it has more than the limit of {} MiB of text", MAX_SCALAR_BYTES >> 20)]
    Text,
}
