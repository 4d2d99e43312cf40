//! Where the summary of `run` goes. A file that cannot take it never costs the summary itself.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::commands::cli::SharedOptions;
use crate::commands::output::say;
use crate::commands::saving::is_same_file;
use crate::record::Draft;

#[derive(Debug, thiserror::Error)]
enum OutputError {
    #[error("it exists, and only --force overwrites it")]
    Exists,
    #[error("--record or --log names it too")]
    IsTaken,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Writes to the file, or failing that to standard error. The file is looked at only now, since the
/// command may have made it or its folder.
pub fn deliver(report: &[u8], output: Option<&Path>, flags: &SharedOptions) {
    if let Some(path) = output {
        let Err(error) = save(report, path, flags) else { return };
        say(&format!("cannot write {}, so the summary follows here: {error}", path.display()));
    }
    _ = io::stderr().write_all(report);
}

fn save(report: &[u8], path: &Path, flags: &SharedOptions) -> Result<(), OutputError> {
    if [&flags.record, &flags.log].into_iter().flatten().any(|other| is_same_file(path, other)) {
        return Err(OutputError::IsTaken);
    }
    let holds_data = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
    let is_new = path.symlink_metadata().is_err();
    if !(holds_data || is_new) || names_an_open_descriptor(path) {
        return Ok(File::options().append(true).create(true).open(path)?.write_all(report)?);
    }
    if holds_data && !flags.force {
        return Err(OutputError::Exists);
    }
    let (draft, mut file) = Draft::beside(path)?;
    file.write_all(report)?;
    Ok(draft.keep()?)
}

/// Such a path may lead to the file that holds the command's own output.
fn names_an_open_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start))
}
