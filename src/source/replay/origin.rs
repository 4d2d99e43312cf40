//! Opens the recording that the command line names.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::filter::GpuFilter;
use super::player::Survey;
use super::source::ReplaySource;
use crate::record::{Cursor, ReadError, Recording};
use crate::runtime::{Clock, Signal};
use crate::sample::{Digest, GpuId, Machine, Source};
use crate::source::error::SourceError;
use crate::source::stream::{Archive, Origin, RecordSource, SourceOptions};

pub enum ReplayInput {
    StandardInput,
    /// A file, a folder, or a pipe or a device that has a name.
    Path(PathBuf),
}

impl ReplayInput {
    /// `-` stands for standard input.
    pub fn named(path: &Path) -> Self {
        if path == Path::new("-") { Self::StandardInput } else { Self::Path(path.to_owned()) }
    }

    fn name(&self) -> String {
        match self {
            Self::StandardInput => "standard input".to_owned(),
            Self::Path(path) => path.display().to_string(),
        }
    }

    fn open(&self) -> Result<Cursor, ReadError> {
        let Self::Path(path) = self else { return Cursor::over_stream(std::io::stdin()) };
        let about = std::fs::metadata(path)?;
        if about.is_file() || about.is_dir() {
            Recording::open(path).map(Cursor::new)
        } else {
            Cursor::over_stream(File::open(path)?)
        }
    }
}

pub struct Replay {
    pub input: ReplayInput,
    pub clock: Arc<dyn Clock>,
}

impl Origin for Replay {
    fn label(&self) -> Source {
        Source::Replay
    }

    fn open(
        &self,
        options: &SourceOptions,
        wake: Signal,
    ) -> Result<Box<dyn RecordSource>, SourceError> {
        start_source(self.input.open(), &self.input.name(), &self.clock, options, wake)
    }
}

/// A file or a folder whose markers have been found already.
struct OpenRecording {
    recording: Arc<Recording>,
    gpus: Vec<GpuId>,
    name: String,
    clock: Arc<dyn Clock>,
}

impl Origin for OpenRecording {
    fn label(&self) -> Source {
        Source::Replay
    }

    fn open(
        &self,
        options: &SourceOptions,
        wake: Signal,
    ) -> Result<Box<dyn RecordSource>, SourceError> {
        let cursor = Cursor::new(Arc::clone(&self.recording));
        start_source(Ok(cursor), &self.name, &self.clock, options, wake)
    }
}

impl Archive for OpenRecording {
    fn gpus(&self) -> Vec<GpuId> {
        self.gpus.clone()
    }

    fn digests(&self) -> Box<dyn Iterator<Item = Digest> + '_> {
        Box::new(self.recording.digests())
    }
}

fn start_source(
    cursor: Result<Cursor, ReadError>,
    name: &str,
    clock: &Arc<dyn Clock>,
    options: &SourceOptions,
    wake: Signal,
) -> Result<Box<dyn RecordSource>, SourceError> {
    let survey = cursor
        .and_then(Survey::of)
        .map_err(|cause| SourceError::Replay { name: name.to_owned(), cause })?;
    let recording = survey.cursor.recording().cloned();
    let machine = match &recording {
        Some(recording) => recording.with_every_gpu(&survey.machine),
        None => Machine::clone(&survey.machine),
    };
    let gpus = options.gpus.among(&machine).map_err(SourceError::Selection)?;
    let archive = recording.map(|recording| -> Arc<dyn Archive> {
        let (gpus, name, clock) = (gpus.clone(), name.to_owned(), Arc::clone(clock));
        Arc::new(OpenRecording { recording, gpus, name, clock })
    });
    let source =
        ReplaySource::start(survey, GpuFilter::new(gpus), archive, Arc::clone(clock), wake)?;
    Ok(Box::new(source))
}
