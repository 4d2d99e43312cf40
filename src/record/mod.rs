//! Recordings: [`Record`](crate::sample::Record)s as JSON lines in zstd.
//!
//! A file is a run of chunks, each a zstd frame that stands alone, with a marker before it.
//! `docs/recordings.md` describes the format.

mod cursor;
mod draft;
mod identify;
mod limits;
mod line;
mod marker;
mod reader;
mod recent;
mod recorder;
mod recording;
mod redact;
mod writer;

pub use cursor::Cursor;
pub use draft::Draft;
pub use recent::Recent;
pub use recorder::Recorder;
pub use recording::Recording;
pub use redact::Redactor;
pub use writer::Writer;

/// Rises only when an older program would misread a file. Added fields do not raise it.
pub const VERSION: u16 = 1;
