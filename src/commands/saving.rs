//! The file that `bench --save` writes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::Error;
use crate::export::{BenchWriter, Format};
use crate::model::Model;

/// It is made under another name before measuring, so that a bad path is found early and a failed
/// run leaves an older file whole.
pub struct Saving {
    draft: PathBuf,
    path: PathBuf,
    file: File,
}

impl Saving {
    pub fn open(path: &Path, force: bool) -> Result<Self, Error> {
        let refused = |why: &dyn std::fmt::Display| {
            Error::Usage(format!("cannot save to {}: {why}", path.display()))
        };
        match path.metadata() {
            Ok(found) if !found.is_file() => {
                return Err(refused(&"it is not a regular file; for a pipe, use --format json"));
            }
            Ok(_) if !force => return Err(refused(&"it exists; add --force to overwrite it")),
            _ => {}
        }
        let draft = path.with_added_extension(format!("{}.part", std::process::id()));
        Ok(Self {
            file: File::create_new(&draft).map_err(|error| refused(&error))?,
            draft,
            path: path.to_owned(),
        })
    }

    pub fn finish(&self, model: &Model) -> Result<(), Error> {
        self.write(model).map_err(|error| {
            Error::Failed(format!("cannot save to {}: {error}", self.path.display()))
        })
    }

    fn write(&self, model: &Model) -> io::Result<()> {
        let mut out = BufWriter::new(&self.file);
        BenchWriter::new(Format::Json).finish(&mut out, model, &[])?;
        out.flush()?;
        std::fs::rename(&self.draft, &self.path)
    }
}

impl Drop for Saving {
    fn drop(&mut self) {
        _ = std::fs::remove_file(&self.draft);
    }
}
