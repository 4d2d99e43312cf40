//! Files that are removed again unless they are kept, so that a run which is refused or fails leaves
//! nothing behind and spoils no older file.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use super::lock::lock;

/// Removes a file that was just made when this is dropped, unless it has been kept.
pub(super) struct NewFile(Option<PathBuf>);

impl NewFile {
    /// Fails if the name is taken. The file is locked for as long as it is open.
    pub fn create(path: &Path) -> io::Result<(Self, File)> {
        let file = File::create_new(path)?;
        lock(&file)?;
        Ok((Self(Some(path.to_owned())), file))
    }

    pub fn keep(mut self) {
        self.0 = None;
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            _ = fs::remove_file(path);
        }
    }
}

/// A file under another name, which takes the place of its target only once it is whole.
pub struct Draft {
    new_file: NewFile,
    file: File,
    written: PathBuf,
    target: PathBuf,
    /// This is the file that will be replaced, which stays locked until then.
    replaced: Option<File>,
}

impl Draft {
    /// If `target` exists, the draft gets its permissions, and its owner where that is allowed.
    pub fn beside(target: &Path) -> io::Result<(Self, File)> {
        // A link is followed, so that it stays a link.
        let target = target.canonicalize().unwrap_or_else(|_| target.to_owned());
        let replaced = match File::options().write(true).open(&target) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            opened => Some(opened?),
        };
        replaced.as_ref().map(lock).transpose()?;
        let written = target.with_added_extension(format!("{}.part", std::process::id()));
        let (new_file, file) = NewFile::create(&written)?;
        if let Some(old) = replaced.as_ref().map(File::metadata).transpose()? {
            // Only root may give a file away, but a member of its group may keep the group.
            _ = fchown(&file, Some(old.uid()), Some(old.gid()))
                .or_else(|_| fchown(&file, None, Some(old.gid())));
            file.set_permissions(old.permissions())?;
        }
        Ok((Self { new_file, file: file.try_clone()?, written, target, replaced }, file))
    }

    /// If it cannot be renamed, it stays under its other name, which the error gives.
    pub fn keep(self) -> io::Result<()> {
        let Self { new_file, file, written, target, replaced } = self;
        // NFS tells of a full disk only now, and a crash must not leave an empty file for the old one.
        file.sync_data()?;
        new_file.keep();
        let renamed = match replaced {
            Some(_) => fs::rename(&written, &target),
            None => rename_unless_taken(&written, &target),
        };
        renamed.map_err(|error| {
            io::Error::new(error.kind(), format!("{error}; it is kept as {}", written.display()))
        })
    }
}

/// Another run may have taken the name since the draft was begun.
fn rename_unless_taken(from: &Path, to: &Path) -> io::Result<()> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Ok(()) => Ok(()),
        // NFS does not know the flag, and a link that leads nowhere holds no data.
        Err(Errno::INVAL | Errno::NOSYS | Errno::EXIST) if !to.exists() => fs::rename(from, to),
        Err(Errno::INVAL | Errno::NOSYS) => Err(Errno::EXIST.into()),
        Err(error) => Err(error.into()),
    }
}
