//! The sandbox by itself, driven over a bare websocket and by python-libjuju.

mod actions;
mod agents;
mod applications;
mod clouds;
mod comparison;
mod containers;
mod controllers;
mod faults;
mod images;
mod keys;
mod libjuju;
mod lifetime;
mod machines;
mod models;
mod protocol;
pub mod raw;
mod refreshes;
mod removals;
mod settings;
mod storage;
mod store;
mod units;
mod users;
