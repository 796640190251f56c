//! Checking and waiting, on a real API server.

mod chains;
mod criteria;
mod diagnosis;
mod faulty_front;
mod further_kinds;
mod juju;
mod objects;
mod outages;
mod site;
mod watches;
