#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod artifacts;
mod call;
mod client;
mod error;
mod features;
mod files;
mod follower;
mod ignore;
mod operation;
mod pack;
mod query;
mod services;
mod settings;
mod tls;
mod token;
mod transport;
pub mod values;

/// The messages and stubs of `charmline.v1`.
#[allow(missing_docs, rustdoc::all, clippy::all)]
pub mod proto {
    include!("generated/charmline.v1.rs");
}

pub use call::{Call, OperationRequest, Waiting};
pub use client::{Client, connect};
pub use error::{Error, Result};
pub use operation::Operation;
pub use query::{OnController, Query};
pub use serde_json::json;
pub use settings::Settings;
pub use tonic::Code;
pub use transport::{Interceptor, Transport};
pub use {prost_types, serde_json, tonic};
