//! One source being watched: the one path that its records take, and the one loop that runs it.

mod actions;
mod error;
mod options;
mod run;
mod scope;
mod state;
mod summary;

pub use error::SessionError;
pub use options::Options;
pub use scope::ShortScopes;
pub use state::Session;
pub use summary::Summariser;
