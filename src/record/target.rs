//! Where a recording goes. A target is claimed at once, but whatever it held stays untouched until
//! the first record is written.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::draft::NewFile;
use super::lock::lock;
use super::retention::Retention;
use super::rotation::RotatingWriter;
use super::shedding::FittingWriter;
use crate::sample::{Omission, Record};

/// What `--record`, `--force` and `--keep` ask for.
#[derive(Clone, Debug, Default)]
pub struct RecordTarget {
    pub path: PathBuf,
    /// A file that exists may be overwritten.
    pub force: bool,
    pub retention: Retention,
}

impl RecordTarget {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), ..Self::default() }
    }

    pub fn is_folder(&self) -> bool {
        self.path.as_os_str().as_bytes().ends_with(b"/") || self.path.is_dir()
    }
}

/// A target that no other recorder can now take.
pub(super) struct ClaimedTarget {
    pub sink: RecordSink,
    /// This is `Some` if the target is a file that did not exist.
    pub new_file: Option<NewFile>,
}

impl ClaimedTarget {
    pub fn claim(target: &RecordTarget) -> io::Result<Self> {
        if target.is_folder() {
            let writer = RotatingWriter::open(&target.path, target.retention)?;
            return Ok(Self { sink: RecordSink::Folder(Box::new(writer)), new_file: None });
        }
        match NewFile::create(&target.path) {
            Ok((new_file, file)) => {
                Ok(Self { sink: RecordSink::begun(file)?, new_file: Some(new_file) })
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists && target.force => {
                Ok(Self { sink: RecordSink::over(&target.path)?, new_file: None })
            }
            Err(error) => Err(error),
        }
    }
}

pub(super) enum RecordSink {
    /// This file still holds its old contents. It is emptied in place, which keeps its permissions,
    /// its owner and its links.
    OldFile(File),
    File(Box<FittingWriter<File>>),
    Folder(Box<RotatingWriter>),
}

impl RecordSink {
    fn begun(file: File) -> io::Result<Self> {
        Ok(Self::File(Box::new(FittingWriter::new(file)?)))
    }

    /// A pipe or a device has no contents to protect, and two runs may well share `/dev/null`.
    fn over(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        if !file.metadata()?.is_file() {
            return Self::begun(file);
        }
        lock(&file)?;
        Ok(Self::OldFile(file))
    }

    /// Whether writing would overwrite or delete something.
    pub fn has_contents_to_lose(&self) -> bool {
        !matches!(self, Self::File(_))
    }

    /// Whether a write may succeed after one has failed.
    pub fn can_resume(&self) -> bool {
        matches!(self, Self::Folder(_))
    }

    /// Returns what had to be left out, if anything.
    pub fn write(&mut self, record: &Record) -> io::Result<Option<Omission>> {
        match self {
            Self::OldFile(file) => {
                file.set_len(0)?;
                *self = Self::begun(file.try_clone()?)?;
                self.write(record)
            }
            Self::File(writer) => writer.write(record),
            Self::Folder(writer) => writer.write(record),
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Self::OldFile(_) => Ok(()),
            Self::File(writer) => writer.finish().map(drop),
            Self::Folder(mut writer) => writer.finish(),
        }
    }
}
