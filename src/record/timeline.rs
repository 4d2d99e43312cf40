//! Puts the files of a folder in order, and on one timeline.
//!
//! Each run counts its moments from its own start, so the runs are placed by the time of day.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::error::ReadError;
use super::file::{Ending, FileLayout};
use super::limits::MOST_MARKERS_IN_A_FOLDER;
use super::reader::RecordReader;
use super::shift::TimeShift;
use super::stamp::FileStamp;
use crate::sample::{GpuId, GpuInfo, Machine, Record, Text};
use crate::units::{Moment, counted};

const SUFFIX: &str = ".rec.zst";
/// A file follows on from another of its run if it starts within this many intervals of its end.
const MOST_INTERVALS_BETWEEN_FILES: u32 = 4;
/// Runs are kept this far apart even if their times of day overlap, as after a clock was set back.
const LEAST_GAP: Duration = Duration::from_secs(1);

/// The files of a folder, oldest first.
pub struct FolderTimeline {
    pub files: Vec<FileLayout>,
    /// This has every GPU of any file, as the newest of those files describes it.
    pub gpus: BTreeMap<GpuId, Arc<GpuInfo>>,
    /// These say which files were left out, and why.
    pub notices: Vec<String>,
}

/// One end of a file, in the file's own moments.
struct FileEdge {
    at: Moment,
    machine: Arc<Machine>,
}

struct DatedFile {
    layout: FileLayout,
    stamp: Option<FileStamp>,
    first: FileEdge,
    last: FileEdge,
}

impl FolderTimeline {
    pub fn of(folder: &Path) -> Result<Self, ReadError> {
        let (mut files, mut refusals, mut notices) = (Vec::new(), Vec::new(), Vec::new());
        let mut marker_count = 0;
        for path in recordings_in(folder)?.into_iter().rev() {
            if marker_count > MOST_MARKERS_IN_A_FOLDER {
                notices
                    .push("the folder is too large, so its oldest files are not read".to_owned());
                break;
            }
            match DatedFile::open(&path) {
                Ok(file) => {
                    marker_count += file.layout.ranges.len();
                    files.push(file);
                }
                Err(ReadError::Io(error)) if error.kind() == ErrorKind::NotFound => {}
                Err(why) => refusals.push(refusal(&path, &why)),
            }
        }
        if files.is_empty() {
            return Err(refusals.pop().map_or(ReadError::EmptyFolder, ReadError::UnreadableFolder));
        }
        notices.extend(refusals.last().map(|example| {
            format!("left out {} of the folder; {example}", counted(refusals.len(), "file"))
        }));
        put_in_order(&mut files);
        // Someone may have copied a file to preserve it, and left the copy in the folder.
        files.dedup_by(|later, earlier| later.stamp.is_some() && later.stamp == earlier.stamp);
        for later in 1..files.len() {
            let (before, after) = files.split_at_mut(later);
            after[0].place_after(&before[later - 1]);
        }
        let described = files.iter().flat_map(|file| &file.first.machine.gpus);
        let gpus = described.map(|gpu| (gpu.id, Arc::clone(gpu))).collect();
        Ok(Self { files: files.into_iter().map(|file| file.layout).collect(), gpus, notices })
    }
}

/// The recorder's stamps give the order even if the clock was set back, but only within one folder.
fn put_in_order(files: &mut [DatedFile]) {
    // Of a file and its copy, the one that goes on for longer comes first.
    files.sort_by_key(|file| (file.first.machine.time_of(file.first.at), Reverse(file.last.at)));
    let folders: BTreeSet<_> =
        files.iter().map(|file| Some(&file.stamp.as_ref()?.folder)).collect();
    if folders.len() == 1 {
        files.sort_by_key(|file| file.stamp.as_ref().map(|stamp| stamp.recorded_before));
    }
}

/// They are sorted by name, which starts with the time.
fn recordings_in(folder: &Path) -> Result<Vec<PathBuf>, ReadError> {
    let mut paths = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(SUFFIX) && !name.starts_with('.') && entry.path().is_file() {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn refusal(path: &Path, why: &ReadError) -> Text {
    format!("{}: {why}", path.file_name().unwrap_or_default().display()).into()
}

impl DatedFile {
    fn open(path: &Path) -> Result<Self, ReadError> {
        let mut layout = FileLayout::of(path)?;
        let first = first_edge(&layout).ok_or(ReadError::NoRecords)?;
        let mut last = last_edge(&layout).ok_or(ReadError::NoRecords)?;
        last.at = last.at.max(first.at);
        // A file without markers has one chunk, whose time is not known until it has been read.
        if let Some(chunk) = layout.ranges.first_mut() {
            chunk.marker.at = chunk.marker.at.max(first.at);
        }
        layout.file.close();
        Ok(Self { layout, stamp: FileStamp::read(path), first, last })
    }

    fn place_after(&mut self, earlier: &Self) {
        let (end, start) = (&earlier.last, &self.first);
        let shift = earlier.layout.file.shift;
        let longest_step = end.machine.interval.saturating_mul(MOST_INTERVALS_BETWEEN_FILES);
        let is_same_run = continues_clock_of(&start.machine, &end.machine) && start.at >= end.at;
        let file = &mut self.layout.file;
        file.follows_gap = !is_same_run || start.at.since(end.at) > longest_step;
        file.shift = if is_same_run {
            shift
        } else {
            let gap = start.machine.time_of(start.at).duration_since(end.machine.time_of(end.at));
            let gap = Duration::try_from(gap).unwrap_or_default().max(LEAST_GAP);
            TimeShift { from: start.at, to: shift.moment(end.at) + gap }
        };
    }
}

/// The wall clock may have stepped between the two descriptions of one run.
fn continues_clock_of(later: &Machine, earlier: &Machine) -> bool {
    later.started == earlier.started
        || later.earlier_clocks.iter().any(|clock| clock.started == earlier.started)
}

fn first_edge(layout: &FileLayout) -> Option<FileEdge> {
    let readers = layout.chunks().filter_map(|chunk| layout.file.read(chunk));
    let mut records = readers.flat_map(RecordReader::sound_records);
    let machine = records.find_map(Record::into_machine)?;
    Some(FileEdge { at: records.find_map(|record| record.at())?, machine })
}

/// Only a file without an end marker needs its last frames decoded.
fn last_edge(layout: &FileLayout) -> Option<FileEdge> {
    layout.chunks().rev().find_map(|chunk| {
        let mut records = layout.file.read(chunk)?.sound_records();
        let mut machine = records.find_map(Record::into_machine)?;
        if let Ending::Finished(at) = layout.file.ending {
            return Some(FileEdge { at, machine });
        }
        let mut at = chunk.marker.at;
        for record in records {
            at = at.max(record.at().unwrap_or_default());
            machine = record.into_machine().unwrap_or(machine);
        }
        Some(FileEdge { at, machine })
    })
}
