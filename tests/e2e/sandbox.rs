//! The sandbox by itself, driven over a bare websocket and by python-libjuju.

mod actions;
mod applications;
mod clouds;
mod faults;
mod libjuju;
mod lifetime;
mod machines;
mod protocol;
pub mod raw;
mod units;
