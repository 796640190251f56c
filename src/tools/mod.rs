//! Other programs and protocols that workflows drive.

pub mod ssh;
