//! The file that `bench --save` writes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::{Error, say};
use crate::export::{BenchWriter, Format};
use crate::model::Model;
use crate::record::Draft;

/// It is made before measuring, so that a bad path is found early.
pub struct Saving {
    path: PathBuf,
    draft: Draft,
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
        let (draft, file) = Draft::beside(path, |draft| File::create_new(draft))
            .map_err(|error| refused(&error))?;
        Ok(Self { path: path.to_owned(), draft, file })
    }

    pub fn finish(self, model: &Model) -> Result<(), Error> {
        let Self { path, draft, file } = self;
        if model.results.iter().all(|result| result.seconds_per_op.is_none()) {
            say(&format!("nothing was measured, so {} was not written", path.display()));
            return Ok(());
        }
        let write = || -> io::Result<()> {
            let mut out = BufWriter::new(file);
            BenchWriter::new(Format::Json).finish(&mut out, model, &[])?;
            out.flush()?;
            draft.keep()
        };
        write()
            .map_err(|error| Error::Failed(format!("cannot save to {}: {error}", path.display())))
    }
}
