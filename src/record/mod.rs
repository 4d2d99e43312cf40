//! Recordings: [`Record`](crate::sample::Record)s as JSON lines in zstd.
//!
//! `line`, `repair` and `reader` are the codec, which works on any stream. A file is also a run of
//! chunks, each a zstd frame that stands alone, with a marker before it; `recording` uses those to
//! seek. `docs/recordings.md` describes the format.

mod age;
mod backlog;
mod cursor;
mod draft;
mod error;
mod file;
mod folder_files;
mod footprint;
mod identify;
mod index;
mod limits;
mod line;
mod lock;
mod marker;
mod reader;
mod recent;
mod recorder;
mod recording;
mod redact;
mod repair;
mod retention;
mod rotation;
mod shedding;
mod shift;
mod stamp;
mod target;
mod timeline;
mod writer;

pub use cursor::Cursor;
pub use draft::Draft;
pub use error::{ReadError, RecordingError};
pub use footprint::memory_of;
pub use limits::LONGEST_RECORD;
pub use line::{Decoded, Header, LineDecoder, Trust};
pub use recent::{Recent, SavedHistory};
pub use recorder::{Recorder, RecorderNews};
pub use recording::Recording;
pub use redact::{REDACTED, Redactor};
pub use retention::{KeepBound, Retention};
pub use rotation::RotatingWriter;
pub use shedding::fitting_line;
pub use target::RecordTarget;
pub use writer::Writer;
