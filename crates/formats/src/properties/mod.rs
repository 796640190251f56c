//! Seeded property tests of the parsers: no input makes one panic, or take unbounded memory.

mod archives;
mod bundles;
mod yaml;
