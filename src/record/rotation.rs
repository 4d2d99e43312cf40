//! Records to a folder without end: begins a new file now and then, and deletes the oldest.
//!
//! Age is counted in time recorded and never by the time of day, so that neither a clock that steps
//! nor a week with the power off deletes the latest files.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::folder_files::{HeldFolder, NumberedFile, OwnFile};
use super::limits::MOST_MARKERS;
use super::marker::{self, MarkerKind};
use super::retention::Retention;
use super::shedding::FittingWriter;
use super::stamp::FileStamp;
use crate::sample::{Machine, Omission, Record};
use crate::units::{Bytes, Moment};

/// A file with a single frame has no span, and yet the next one must sort after it.
const LEAST_SPAN: Duration = Duration::from_millis(1);

/// The seconds before a node crashes matter most, and the kernel by itself may hold them in memory
/// for half a minute.
const SYNC_EVERY: Duration = Duration::from_secs(5);

/// The file that is being written.
struct CurrentFile {
    writer: FittingWriter<Arc<File>>,
    file: Arc<File>,
    stamp: FileStamp,
    began: Moment,
    synced: Moment,
    size: Bytes,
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
        let (current, omission) = match self.current.take() {
            Some(current) => current.with(record)?,
            None if record.at().is_some() => self.begin_file_with(record)?,
            None => return Ok(None),
        };
        self.current = Some(current);
        self.delete_what_is_beyond_the_bound();
        Ok(omission)
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let Some(current) = self.current.take() else { return Ok(()) };
        current.writer.finish()?.sync_data()
    }

    /// Writing on to a file that someone has deleted would record nothing.
    fn current_is_over(&self) -> bool {
        let Some(current) = &self.current else { return false };
        self.retention.fills_a_file(self.latest.since(current.began), current.size)
            || current.file.metadata().is_ok_and(|about| about.nlink() == 0)
    }

    fn recorded_so_far(&self) -> Duration {
        self.earlier_runs + self.latest.since(Moment::START)
    }

    /// A file that cannot take even this record is removed, so that a full disk collects no litter.
    fn begin_file_with(&mut self, record: &Record) -> io::Result<(CurrentFile, Option<Omission>)> {
        let machine = self.machine.clone().ok_or(io::ErrorKind::InvalidInput)?;
        self.folder.take_again_if_gone()?;
        self.earlier = self.folder.own_files()?;
        self.delete_what_is_beyond_the_bound();
        let NumberedFile { name, file, new_file } =
            self.folder.create_file(machine.time_of(self.latest))?;
        let folder = self.folder.id().to_owned();
        let stamp = FileStamp { folder, name, recorded_before: self.recorded_so_far() };
        let mut file = Arc::new(file);
        let mut writer = FittingWriter::new(Arc::clone(&file))?;
        file.write_all(&stamp.encode()?)?;
        writer.write(&Record::Machine(machine))?;
        let (began, size) = (self.latest, Bytes::ZERO);
        let empty = CurrentFile { writer, file, stamp, began, synced: began, size };
        let begun = empty.with(record)?;
        new_file.keep();
        Ok(begun)
    }

    fn delete_what_is_beyond_the_bound(&mut self) {
        let mut total: Bytes = self.earlier.iter().map(|file| file.size).sum();
        total += self.current.as_ref().map_or(Bytes::ZERO, |current| current.size);
        let mut index = 0;
        while let Some(oldest) = self.earlier.get(index)
            && (self.retention.is_too_large(total) || self.retention.is_too_old(self.age_of(index)))
        {
            if self.folder.delete(oldest).is_ok() {
                total = total - self.earlier.remove(index).size;
            } else {
                // Its size still counts, so later files make way in its place.
                index += 1;
            }
        }
    }

    /// A file's last record is as old as the start of the file after it.
    fn age_of(&self, index: usize) -> Duration {
        let next = self.earlier.get(index + 1).map(|file| &file.stamp);
        let next = next.or(self.current.as_ref().map(|current| &current.stamp));
        next.map_or(Duration::ZERO, |next| {
            self.recorded_so_far().saturating_sub(next.recorded_before)
        })
    }
}

impl CurrentFile {
    fn with(mut self, record: &Record) -> io::Result<(Self, Option<Omission>)> {
        let omission = self.writer.write(record)?;
        self.size = Bytes(self.file.metadata()?.len());
        if let Some(at) = record.at().filter(|at| at.since(self.synced) >= SYNC_EVERY) {
            self.file.sync_data()?;
            self.synced = at;
        }
        Ok((self, omission))
    }
}

/// For a file whose recorder was killed, this leaves out the last chunk, which is a minute at most.
fn span_of(path: &Path) -> Option<Duration> {
    let markers = marker::scan(File::open(path).ok()?, MOST_MARKERS).ok()?;
    let first = markers.iter().find(|found| found.marker.kind == MarkerKind::CHUNK)?;
    let last = markers.iter().map(|found| found.marker.at).max()?;
    Some(last.since(first.marker.at))
}
