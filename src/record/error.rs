//! Why a recording cannot be read, or cannot be written.

use std::cmp::Ordering;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::limits::{FULL_CHUNK, LARGEST_WINDOW, LONGEST_RECORD, VERSION};
use crate::runtime::Bug;
use crate::sample::Text;

/// Each message is the cause alone, without the file's name.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is a directory with no file named *.rec.zst in it")]
    EmptyFolder,
    #[error("none of its recordings can be read; {0}")]
    UnreadableFolder(Text),
    #[error("it is empty")]
    Empty,
    #[error("it is {0}, not a gpulinktop recording; make one with --record")]
    OtherKind(&'static str),
    #[error("its JSON is spread over several lines; put each record on one with `jq -c`")]
    NotOneRecordPerLine,
    #[error(
        "it holds records, but lacks the first line of a recording; keep the line that has `format`"
    )]
    NoHeader,
    #[error("it ends or is damaged before its first record")]
    NoRecords,
    #[error(
        "it has format version {0}, and this gpulinktop reads version {VERSION}; use a newer gpulinktop"
    )]
    NewerVersion(u64),
    #[error("its format version {0} does not exist")]
    NoSuchVersion(u64),
    #[error(
        "it was compressed with a window above {LARGEST_WINDOW}; decompress it with `zstd -d --long=31`"
    )]
    WindowTooLarge,
    #[error(
        "it expands beyond the limits of {LONGEST_RECORD} a record and {} a chunk, as a decompression bomb does",
        FULL_CHUNK * 2
    )]
    ExpandsTooFar,
}

impl ReadError {
    pub(super) fn check_version(version: u64) -> Result<(), Self> {
        match version.cmp(&VERSION.into()) {
            Ordering::Less => Err(Self::NoSuchVersion(version)),
            Ordering::Equal => Ok(()),
            Ordering::Greater => Err(Self::NewerVersion(version)),
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum RecordingError {
    #[error("{} exists already; add --force to overwrite it", path.display())]
    Exists { path: PathBuf },
    #[error("cannot record to {}: {cause}", path.display())]
    Write { path: PathBuf, cause: WriteFailure },
    #[error("cannot save {}: {cause}", path.display())]
    Save { path: PathBuf, cause: WriteFailure },
    #[error("there is nothing to save yet")]
    NothingToSave,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum WriteFailure {
    #[error(transparent)]
    Io(Arc<io::Error>),
    #[error("the disk does not answer")]
    DiskSilent,
    #[error(transparent)]
    Bug(#[from] Bug),
}

impl From<io::Error> for WriteFailure {
    fn from(error: io::Error) -> Self {
        Self::Io(Arc::new(error))
    }
}
