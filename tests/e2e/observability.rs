//! What a supervisor sees of the server, and how it stops it.

mod logs;
mod probes;
mod stopping;
mod traces;
