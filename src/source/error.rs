//! Why a source could not be opened, or has stopped.

use crate::collect::{SelectionError, StartError};
use crate::record::ReadError;
use crate::runtime::Bug;
use crate::sample::{DriverTrouble, HostTrouble};

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error(transparent)]
    Driver(DriverTrouble),
    #[error(transparent)]
    Host(HostTrouble),
    #[error(transparent)]
    Selection(SelectionError),
    #[error("cannot replay {name}: {cause}")]
    Replay { name: String, cause: ReadError },
    #[error("cannot start a thread: {0}")]
    Thread(std::io::Error),
    #[error(transparent)]
    Bug(#[from] Bug),
}

impl From<StartError> for SourceError {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Driver(trouble) => Self::Driver(trouble),
            StartError::Selection(why) => Self::Selection(why),
            StartError::Thread(cause) => Self::Thread(cause),
        }
    }
}
