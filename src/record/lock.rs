//! Keeps two runs from writing one file. The kernel releases a lock however its holder ends.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};

/// Takes the lock, and holds it until `file` is closed. A file system that has no locks is no
/// reason to record nothing, so only a lock that someone else holds is an error.
pub fn lock(file: &File) -> io::Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::new(ErrorKind::ResourceBusy, "another gpulinktop is writing to it"))
        }
        Ok(()) | Err(TryLockError::Error(_)) => Ok(()),
    }
}
