//! What the tests share.

mod prerequisites;
pub mod sandbox;
pub mod schema;

pub use prerequisites::{python_has, reference_data};
