//! A file among a host's recordings, which says that the last attempt to watch it failed, and why.
//! Without it, a replay could not tell a host that died from one whose command was done early.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use crate::record::Draft;
use crate::sample::HostTrouble;
use crate::textfile::read_text;
use crate::units::Bytes;

const FILE_NAME: &str = ".gpulinktop-lost";
const LARGEST_NOTE: Bytes = Bytes::kib(64);

/// `loss` is `None` for a connection that was closed from here. The recording is whole without the
/// note, so a failure here is only logged.
pub fn note_how_it_ended(folder: &Path, loss: Option<&HostTrouble>) {
    let outcome = match loss {
        Some(trouble) => write_note(folder, trouble),
        None if was_lost(folder) => fs::remove_file(folder.join(FILE_NAME)),
        None => Ok(()),
    };
    if let Err(error) = outcome {
        tracing::warn!(%error, "how a host's connection ended could not be noted");
    }
}

/// A host that never answered has no folder yet.
fn write_note(folder: &Path, trouble: &HostTrouble) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let (draft, mut file) = Draft::beside(&folder.join(FILE_NAME))?;
    writeln!(file, "{}", serde_json::to_string(trouble)?)?;
    draft.keep()
}

pub(super) fn was_lost(folder: &Path) -> bool {
    folder.join(FILE_NAME).exists()
}

/// Gives `None` if there is no note, or none that can be read.
pub(super) fn noted_trouble(folder: &Path) -> Option<HostTrouble> {
    serde_json::from_str(&read_text(&folder.join(FILE_NAME), LARGEST_NOTE).ok()?).ok()
}
