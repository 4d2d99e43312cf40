//! One source being watched: the one path that its records take, and the one loop that runs it.

mod actions;
mod digester;
mod error;
mod marks;
mod options;
mod overview;
mod run;
mod scope;
mod state;
mod summary;

pub use digester::Digester;
pub use error::SessionError;
pub use options::Options;
pub use overview::OverviewBuilder;
pub use scope::ShortScopes;
pub use state::Session;
pub use summary::Summariser;
