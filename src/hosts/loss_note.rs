//! An empty file among a host's recordings, which says that its last connection was lost. Without
//! it, a replay could not tell a host that died from one whose command was done early.

use std::fs;
use std::path::Path;

const FILE_NAME: &str = ".gpulinktop-lost";

/// The recording is whole without the note, so a failure here is only logged.
pub fn note_how_it_ended(folder: &Path, was_lost: bool) {
    let note = folder.join(FILE_NAME);
    let outcome = match (was_lost, note.exists()) {
        (true, false) => fs::write(note, ""),
        (false, true) => fs::remove_file(note),
        _ => Ok(()),
    };
    if let Err(error) = outcome {
        tracing::warn!(%error, "how a host's connection ended could not be noted");
    }
}

pub(super) fn was_lost(folder: &Path) -> bool {
    folder.join(FILE_NAME).exists()
}
