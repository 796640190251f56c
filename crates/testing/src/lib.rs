//! What the tests of several crates share. No product code depends on it.

pub mod certificates;
mod dice;
pub mod manual;
pub mod mutate;
mod postgres;
pub mod prerequisites;
mod properties;

pub use self::dice::Dice;
pub use self::postgres::Postgres;
pub use self::properties::{confined, for_each_seed};
