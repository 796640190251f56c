//! The files in `deploy/`.

mod kubernetes;
mod manifest;
mod nginx;
mod starting;
