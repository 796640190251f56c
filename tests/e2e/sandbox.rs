//! The sandbox by itself, driven over a bare websocket and by python-libjuju.

mod actions;
mod applications;
mod clouds;
mod containers;
mod controllers;
mod faults;
mod libjuju;
mod lifetime;
mod machines;
mod models;
mod protocol;
pub mod raw;
mod settings;
mod store;
mod units;
