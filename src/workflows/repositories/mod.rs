//! Adding, removing and checking the locations that the server may download from.

mod add;
mod remove;
mod sync;

pub use self::add::AddRepository;
pub use self::remove::RemoveRepository;
pub use self::sync::SyncRepositories;
