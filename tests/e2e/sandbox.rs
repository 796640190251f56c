//! The sandbox by itself, driven over a bare websocket and by python-libjuju.

mod actions;
mod clouds;
mod faults;
mod libjuju;
mod lifetime;
mod protocol;
pub mod raw;
mod units;
