//! Writes a recording on a thread of its own, so that a slow or failing disk stops nothing else.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{Draft, Writer};
use crate::sample::Record;

/// Records that may wait for the disk.
const BACKLOG: usize = 4096;
/// How long `finish` waits for a disk that takes nothing.
const PATIENCE: Duration = Duration::from_secs(3);
const ADD_FORCE: &str = "add --force to overwrite it";

struct Shared {
    path: PathBuf,
    failure: OnceLock<String>,
    written: AtomicU64,
}

impl Shared {
    fn fail(&self, cause: &dyn std::fmt::Display) {
        _ = self.failure.set(format!("cannot record to {}: {cause}", self.path.display()));
    }
}

pub struct Recorder {
    queue: SyncSender<Record>,
    /// Disconnects when the thread has ended.
    ended: Receiver<()>,
    shared: Arc<Shared>,
    draft: Option<Draft>,
}

/// Creates the file and writes its header. `if_exists` is the advice for a name that is taken.
pub(super) fn start(path: &Path, force: bool, if_exists: &str) -> Result<Writer<File>, String> {
    // Unhandled, a file size limit would kill the program instead of failing the write.
    static HANDLED: OnceLock<bool> = OnceLock::new();
    HANDLED.get_or_init(|| {
        signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default()).is_ok()
    });
    let file = if force { File::create(path) } else { File::create_new(path) };
    file.and_then(Writer::new).map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => format!("{} exists already; {if_exists}", path.display()),
        _ => format!("cannot record to {}: {error}", path.display()),
    })
}

fn drain(mut writer: Writer<File>, queue: &Receiver<Record>, shared: &Shared) -> io::Result<()> {
    for record in queue {
        writer.write(&record)?;
        shared.written.fetch_add(1, Ordering::Relaxed);
    }
    // A recording that lost records is left without its end marker, so that a replay says so.
    if shared.failure.get().is_none() {
        writer.finish()?;
    }
    Ok(())
}

impl Recorder {
    pub fn create(path: &Path, force: bool) -> Result<Self, String> {
        Self::spawn(path, start(path, force, ADD_FORCE)?, None)
    }

    /// Until `keep` is called, an older file is untouched and the new one goes with the recorder.
    pub fn provisional(path: &Path, force: bool) -> Result<Self, String> {
        if force && path.is_file() {
            let (draft, writer) = Draft::beside(path, |draft| start(draft, true, ADD_FORCE))?;
            Self::spawn(path, writer, Some(draft))
        } else if path.symlink_metadata().is_ok() {
            // Refused, or else a pipe or a device, which is not ours to remove.
            Self::create(path, force)
        } else {
            Self::spawn(path, start(path, false, ADD_FORCE)?, Some(Draft::in_place(path)))
        }
    }

    pub fn keep(&mut self) {
        if let Some(Err(error)) = self.draft.take().map(Draft::keep) {
            self.shared.fail(&error);
        }
    }

    fn spawn(path: &Path, writer: Writer<File>, draft: Option<Draft>) -> Result<Self, String> {
        let (queue, waiting) = mpsc::sync_channel(BACKLOG);
        let (alive, ended) = mpsc::channel();
        let shared = Arc::new(Shared {
            path: path.to_owned(),
            failure: OnceLock::new(),
            written: AtomicU64::new(0),
        });
        let theirs = Arc::clone(&shared);
        let work = move || {
            if let Err(error) = drain(writer, &waiting, &theirs) {
                theirs.fail(&error);
            }
            drop(alive);
        };
        std::thread::Builder::new()
            .name("record".to_owned())
            .spawn(work)
            .map_err(|error| format!("cannot start the recorder: {error}"))?;
        Ok(Self { queue, ended, shared, draft })
    }

    /// Never blocks. Does nothing once the recording has failed.
    pub fn write(&self, record: &Record) {
        if self.shared.failure.get().is_none()
            && let Err(TrySendError::Full(_)) = self.queue.try_send(record.clone())
        {
            self.shared.fail(&"the disk does not keep up");
        }
    }

    pub fn failure(&self) -> Option<String> {
        self.shared.failure.get().cloned()
    }

    /// Waits for what is queued, as long as the disk keeps taking it.
    pub fn finish(self) -> Result<(), String> {
        let Self { queue, ended, shared, draft: _draft } = self;
        drop(queue);
        let mut written = shared.written.load(Ordering::Relaxed);
        while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            let before = std::mem::replace(&mut written, shared.written.load(Ordering::Relaxed));
            if written == before {
                shared.fail(&"the disk does not answer");
                break;
            }
        }
        shared.failure.get().cloned().map_or(Ok(()), Err)
    }
}
