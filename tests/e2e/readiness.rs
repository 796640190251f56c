//! Checking and waiting, on a real API server.

mod chains;
mod criteria;
mod faulty_front;
mod juju;
mod objects;
mod outages;
mod site;
mod watches;
