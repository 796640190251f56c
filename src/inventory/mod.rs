//! Records and lookups: what the service knows, found by the names that requests give.
//!
//! Each lookup of a controller or a cluster is authorised against the caller's limits. Workflows
//! write these records through their operations; only learned endpoints and artifacts are written
//! here.

pub mod artifacts;
pub mod clusters;
pub mod controllers;
mod errors;
pub mod instances;
pub mod models;
pub mod placement;
pub mod repositories;
pub mod workloads;

pub use self::errors::CONTROLLER;
