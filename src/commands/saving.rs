//! The file that `bench --save` writes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use color_eyre::eyre::WrapErr;
use color_eyre::{Result, Section};

use super::error::bad_input;
use super::output::say;
use crate::record::Draft;

/// It is made before measuring, so that a bad path is found early.
pub struct ResultsFile {
    path: PathBuf,
    draft: Draft,
    file: File,
}

impl ResultsFile {
    pub fn create(path: &Path, force: bool) -> Result<Self> {
        Self::create_draft(path, force).wrap_err_with(|| cannot_save(path))
    }

    fn create_draft(path: &Path, force: bool) -> Result<Self> {
        match path.metadata() {
            Ok(found) if !found.is_file() => {
                return Err(bad_input("it is not a regular file")
                    .suggestion("for a pipe, use --format json"));
            }
            Ok(_) if !force => {
                return Err(bad_input("it exists").suggestion("add --force to overwrite it"));
            }
            _ => {}
        }
        let (draft, file) = Draft::beside(path).map_err(bad_input)?;
        Ok(Self { path: path.to_owned(), draft, file })
    }

    /// Without results, an older file of that name stays as it is.
    pub fn finish(
        self,
        has_results: bool,
        write_json: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        if !has_results {
            say(&format!("nothing was measured, so {} was not written", self.path.display()));
            return Ok(());
        }
        let mut out = BufWriter::new(self.file);
        let written = write_json(&mut out).and_then(|()| out.flush());
        written.and_then(|()| self.draft.keep()).wrap_err_with(|| cannot_save(&self.path))
    }
}

fn cannot_save(path: &Path) -> String {
    format!("cannot save to {}", path.display())
}

/// Neither file need exist yet.
pub fn is_same_file(one: &Path, other: &Path) -> bool {
    resolved(one) == resolved(other)
}

fn resolved(path: &Path) -> Option<PathBuf> {
    path.canonicalize().or_else(|_| std::path::absolute(path)).ok()
}
