//! Signals, for the commands that run until they are stopped.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Listens at once, so that a signal during start-up still ends in a clean stop.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    // Once this has had a listener, a file size limit fails a write instead of ending the process.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
