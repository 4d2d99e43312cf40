//! A folder that one recorder holds: which files in it are its own, and what a new one is called.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustix::fs::{Mode, OFlags, open};

use super::draft::NewFile;
use super::lock::lock;
use super::stamp::FileStamp;
use crate::units::Bytes;

/// This file holds the folder's id, and its lock stands for the whole folder.
const ID_FILE: &str = ".gpulinktop-folder";
const ID_LENGTH: usize = 16;
/// As for any new file, the umask narrows this.
const ID_MODE: Mode = Mode::from_raw_mode(0o666);
const NAME_START: &str = "gpulinktop-";

/// A file that a recorder wrote in this folder.
pub struct OwnFile {
    pub stamp: FileStamp,
    pub size: Bytes,
}

pub struct HeldFolder {
    path: PathBuf,
    id: String,
    id_file: File,
}

impl HeldFolder {
    /// Makes the folder if need be, and fails if another recorder holds it.
    pub fn take(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        // A link in its place would lead to someone else's file, which must not be overwritten.
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::NOFOLLOW;
        let mut id_file = File::from(open(path.join(ID_FILE), flags | OFlags::CLOEXEC, ID_MODE)?);
        lock(&id_file)?;
        let mut id = String::new();
        (&id_file).take(ID_LENGTH as u64).read_to_string(&mut id)?;
        if id.len() < ID_LENGTH {
            id = std::iter::repeat_with(fastrand::alphanumeric).take(ID_LENGTH).collect();
            id_file.set_len(0)?;
            id_file.write_all(id.as_bytes())?;
            id_file.sync_all()?;
        }
        Ok(Self { path: path.to_owned(), id, id_file })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn path_of(&self, file: &OwnFile) -> PathBuf {
        self.path.join(&file.stamp.name)
    }

    /// Someone may have removed or moved the folder to start afresh.
    pub fn take_again_if_gone(&mut self) -> io::Result<()> {
        let held = self.id_file.metadata()?.ino();
        if !self.path.join(ID_FILE).metadata().is_ok_and(|found| found.ino() == held) {
            *self = Self::take(&self.path)?;
        }
        Ok(())
    }

    /// The oldest comes first.
    pub fn own_files(&self) -> io::Result<Vec<OwnFile>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            files.extend(entry?.file_name().to_str().and_then(|name| self.own_file(name)));
        }
        files.sort_by_key(|file| file.stamp.recorded_before);
        Ok(files)
    }

    fn own_file(&self, name: &str) -> Option<OwnFile> {
        let path = name.starts_with(NAME_START).then(|| self.path.join(name))?;
        let about = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        let stamp = FileStamp::read(&path)?;
        (stamp.folder == self.id && stamp.name == name)
            .then_some(OwnFile { stamp, size: Bytes(about.len()) })
    }

    /// The stamp is read once more, in case another file has taken the name since it was listed.
    pub fn delete(&self, file: &OwnFile) -> io::Result<()> {
        match self.own_file(&file.stamp.name) {
            Some(found) if found.stamp == file.stamp => fs::remove_file(self.path_of(file)),
            _ => Ok(()),
        }
    }

    pub fn create_file(&self, time: Timestamp) -> io::Result<NumberedFile> {
        let stem = format!("{NAME_START}{}", time.strftime("%Y%m%dT%H%M%SZ"));
        NumberedFile::create(&self.path, &stem, "rec.zst")
    }
}

/// A new file whose name has a number added if it was taken.
pub struct NumberedFile {
    pub name: String,
    pub file: File,
    pub(super) new_file: NewFile,
}

impl NumberedFile {
    pub fn create(folder: &Path, stem: &str, extension: &str) -> io::Result<Self> {
        let mut name = format!("{stem}.{extension}");
        let mut number = 1_u32;
        loop {
            match NewFile::create(&folder.join(&name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
                created => return created.map(|(new_file, file)| Self { name, file, new_file }),
            }
            name = format!("{stem}-{number}.{extension}");
        }
    }
}
