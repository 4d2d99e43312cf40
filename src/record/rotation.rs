//! Records to a folder without end: begins a new file now and then, and deletes the oldest.
//!
//! Each record is encoded in memory first, so that room is made for it before it is written.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::age::FolderTime;
use super::folder_files::{HeldFolder, NumberedFile, OwnFile};
use super::limits::MOST_MARKERS;
use super::marker::{self, MarkerKind};
use super::retention::Retention;
use super::shedding::FittingWriter;
use super::stamp::FileStamp;
use super::writer::Writer;
use crate::sample::{Machine, Omission, Record};
use crate::units::{Bytes, Moment, narrow};

/// A file with a single frame has no span, and yet the next one must sort after it.
const LEAST_SPAN: Duration = Duration::from_millis(1);

/// The seconds before a node crashes matter most, and the kernel by itself may hold them in memory
/// for half a minute.
const SYNC_EVERY: Duration = Duration::from_secs(5);

/// The file that is being written, and the writer that encodes its records.
struct CurrentFile {
    writer: FittingWriter<Vec<u8>>,
    file: GrowingFile,
}

struct GrowingFile {
    handle: File,
    start: FolderTime,
    size: Bytes,
    synced: Instant,
}

pub struct RotatingWriter {
    folder: HeldFolder,
    retention: Retention,
    /// These are the folder's finished files, the oldest first.
    earlier: Vec<OwnFile>,
    current: Option<CurrentFile>,
    machine: Option<Arc<Machine>>,
    /// How long earlier runs recorded to this folder.
    earlier_runs: Duration,
    latest: Moment,
}

impl RotatingWriter {
    /// Nothing is written or deleted before the first record that has a time.
    pub fn open(path: &Path, retention: Retention) -> io::Result<Self> {
        let folder = HeldFolder::take(path)?;
        let earlier = folder.own_files()?;
        let earlier_runs = earlier.last().map_or(Duration::ZERO, |newest| {
            let span = span_of(&folder.path_of(newest)).unwrap_or_default();
            newest.stamp.recorded_before + span.max(LEAST_SPAN)
        });
        let latest = Moment::START;
        Ok(Self { folder, retention, earlier, current: None, machine: None, earlier_runs, latest })
    }

    /// After an error the file is left as far as it got, and the next record begins another.
    pub fn write(&mut self, record: &Record) -> io::Result<Option<Omission>> {
        if let Record::Machine(machine) = record {
            self.machine = Some(Arc::clone(machine));
        }
        self.latest = self.latest.max(record.at().unwrap_or_default());
        let is_frame = matches!(record, Record::Frame(_));
        if is_frame && self.current_is_over() {
            self.finish()?;
        }
        match self.current.take() {
            Some(current) => self.write_to(current, record),
            None if record.at().is_some() => self.begin_file_with(record),
            None => Ok(None),
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let Some(CurrentFile { writer, mut file }) = self.current.take() else { return Ok(()) };
        self.append(&mut file, &writer.finish()?)?;
        file.handle.sync_data()
    }

    /// Writing on to a file that someone has deleted would record nothing.
    fn current_is_over(&self) -> bool {
        let Some(CurrentFile { file, .. }) = &self.current else { return false };
        let span = self.recorded_so_far().saturating_sub(file.start.recorded);
        self.retention.fills_a_file(span, file.size)
            || file.handle.metadata().is_ok_and(|about| about.nlink() == 0)
    }

    fn recorded_so_far(&self) -> Duration {
        self.earlier_runs + self.latest.since(Moment::START)
    }

    fn machine(&self) -> io::Result<Arc<Machine>> {
        self.machine.clone().ok_or(io::ErrorKind::InvalidInput.into())
    }

    fn now(&self) -> io::Result<FolderTime> {
        let calendar = self.machine()?.time_of(self.latest);
        Ok(FolderTime { recorded: self.recorded_so_far(), calendar })
    }

    /// A file that cannot take even this record is removed, so that a full disk collects no litter.
    fn begin_file_with(&mut self, record: &Record) -> io::Result<Option<Omission>> {
        let start = self.now()?;
        self.folder.take_again_if_gone()?;
        self.earlier = self.folder.own_files()?;
        // On a full disk, even an empty file may have to wait for this.
        self.make_room(start, Bytes::ZERO)?;
        let NumberedFile { name, file: handle, new_file } =
            self.folder.create_file(start.calendar)?;
        let stamp = FileStamp {
            folder: self.folder.id().to_owned(),
            name,
            recorded_before: start.recorded,
            began: start.calendar,
        };
        let mut writer = FittingWriter::around(Writer::for_folder(Vec::new(), &stamp)?);
        writer.write(&Record::Machine(self.machine()?))?;
        let file = GrowingFile { handle, start, size: Bytes::ZERO, synced: Instant::now() };
        let omission = self.write_to(CurrentFile { writer, file }, record)?;
        new_file.keep();
        Ok(omission)
    }

    /// The file is the current one afterwards, unless this fails.
    fn write_to(&mut self, mut to: CurrentFile, record: &Record) -> io::Result<Option<Omission>> {
        let omission = to.writer.write(record)?;
        self.append(&mut to.file, &std::mem::take(to.writer.output()))?;
        self.current = Some(to);
        Ok(omission)
    }

    fn append(&mut self, file: &mut GrowingFile, bytes: &[u8]) -> io::Result<()> {
        file.size += Bytes(narrow(bytes.len()));
        self.make_room(file.start, file.size)?;
        file.handle.write_all(bytes)?;
        if file.synced.elapsed() >= SYNC_EVERY {
            file.handle.sync_data()?;
            file.synced = Instant::now();
        }
        Ok(())
    }

    /// Deletes what is too old, and what stands in the way of the current file reaching this size.
    fn make_room(&mut self, current_start: FolderTime, current_size: Bytes) -> io::Result<()> {
        if self.retention.is_too_large(current_size) {
            return Err(io::Error::other("one frame takes more room than --keep allows"));
        }
        let starts = self.earlier.iter().map(|file| file.stamp.start());
        let times: Vec<FolderTime> = starts.chain([current_start, self.now()?]).collect();
        let mut total = current_size + self.earlier.iter().map(|file| file.size).sum();
        let (mut kept, mut outcome) = (0, Ok(()));
        for times_from_it in (0..self.earlier.len()).map(|index| &times[index..]) {
            if !self.retention.is_too_large(total) && !self.retention.is_too_old(times_from_it) {
                break;
            }
            match self.folder.delete(&self.earlier[kept]) {
                Ok(()) => total = total - self.earlier.remove(kept).size,
                // Its size still counts, so later files make way in its place.
                Err(error) => (kept, outcome) = (kept + 1, Err(error)),
            }
        }
        if self.retention.is_too_large(total) { outcome } else { Ok(()) }
    }
}

/// For a file whose recorder was killed, this leaves out the last chunk, which is a minute at most.
fn span_of(path: &Path) -> Option<Duration> {
    let markers = marker::scan(File::open(path).ok()?, MOST_MARKERS).ok()?;
    let first = markers.iter().find(|found| found.marker.kind == MarkerKind::CHUNK)?;
    let last = markers.iter().map(|found| found.marker.at).max()?;
    Some(last.since(first.marker.at))
}
