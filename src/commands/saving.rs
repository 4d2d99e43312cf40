//! The file that `bench --save` writes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use color_eyre::eyre::WrapErr;
use color_eyre::{Result, Section};

use super::error::bad_input;
use super::output::say;
use crate::export::{BenchWriter, Format, Heading};
use crate::model::Model;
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

    pub fn finish(self, heading: &Heading, model: &Model) -> Result<()> {
        if model.results.iter().all(|result| result.seconds_per_op.is_none()) {
            say(&format!("nothing was measured, so {} was not written", self.path.display()));
            return Ok(());
        }
        let context = cannot_save(&self.path);
        self.write(heading, model).wrap_err(context)
    }

    fn write(self, heading: &Heading, model: &Model) -> io::Result<()> {
        let mut out = BufWriter::new(self.file);
        BenchWriter::new(Format::Json).finish(&mut out, heading, model, None)?;
        out.flush()?;
        self.draft.keep()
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
