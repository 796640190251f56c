//! What the tests share.

mod prerequisites;

pub use prerequisites::{python_has, reference_data};
