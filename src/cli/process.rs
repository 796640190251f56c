//! Signals, for the commands that run until they are stopped.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Installs the signal handlers at once, so that a signal during start-up still gives a clean stop.
pub fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    // With a SIGXFSZ handler, a file size limit fails the write instead of killing the process.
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
