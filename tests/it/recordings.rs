//! The recording format: what is written reads back, whatever happens to the file.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use gpulinktop::record::{Cursor, ReadError, RecordTarget, Recorder, Recording, Writer};
use gpulinktop::sample::Record;
use gpulinktop::session::{Options, Session, SessionError};
use proptest::collection::vec;
use proptest::prelude::{Strategy, any, prop_oneof};
use tempfile::{NamedTempFile, tempdir};

use crate::player::replay;
use crate::property::check;
use crate::synthetic::Synthetic;

pub fn encoded(records: &[Record]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new()).expect("memory takes all");
    for record in records {
        writer.write(record).expect("memory takes all");
    }
    writer.finish().expect("memory takes all")
}

pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().expect("a scratch file");
    fs::write(&file, bytes).expect("a scratch file");
    file
}

pub fn open(bytes: &[u8]) -> Result<Session, SessionError> {
    replay(file_of(bytes).path(), &Options::default())
}

/// Every chunk repeats the machine, so it is left out of comparisons.
pub fn timed(records: impl IntoIterator<Item = Record>) -> Vec<Record> {
    records.into_iter().filter(|record| record.at().is_some()).collect()
}

pub fn read(path: &Path) -> Result<(Vec<Record>, String), ReadError> {
    let mut cursor = Cursor::new(Recording::open(path)?);
    Ok((timed(cursor.by_ref()), cursor.notices().join("; ")))
}

fn refusal(bytes: &[u8]) -> String {
    open(bytes).err().expect("a refusal").to_string()
}

#[test]
fn the_recorder_writes_what_reads_back_and_what_zstd_reads() {
    let (records, folder) = (Synthetic::new(2, 2).run(200), tempdir().unwrap());
    let path = folder.path().join("run.rec.zst");
    let recorder = Recorder::create(&RecordTarget::at(&path)).unwrap();
    for record in &records {
        recorder.write(record);
    }
    recorder.finish().unwrap();
    assert_eq!(read(&path).unwrap(), (timed(records.clone()), String::new()));

    let text = String::from_utf8(zstd::decode_all(File::open(&path).unwrap()).unwrap()).unwrap();
    let mut lines =
        text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    assert_eq!(lines.next().unwrap()["version"], 1);
    assert_eq!(lines.filter(|line| line.get("machine").is_none()).count(), records.len() - 1);

    let compressed_again = file_of(&zstd::encode_all(text.as_bytes(), 3).unwrap());
    assert_eq!(read(compressed_again.path()).unwrap(), (timed(records), String::new()));
}

#[test]
fn cut_at_any_byte_it_holds_every_record_that_was_written_whole() {
    let records = Synthetic::new(1, 1).run(4);
    let growing = NamedTempFile::new().unwrap();
    let mut writer = Writer::new(growing.as_file()).unwrap();
    let mut ends = Vec::new();
    for record in &records {
        writer.write(record).unwrap();
        ends.extend(record.at().map(|_| growing.as_file().metadata().unwrap().len()));
    }
    let file = writer.finish().unwrap();
    let records = timed(records);
    for length in (0..file.metadata().unwrap().len()).rev() {
        file.set_len(length).unwrap();
        let whole = ends.iter().filter(|end| **end <= length).count();
        let player = replay(growing.path(), &Options::default());
        assert!(player.is_ok() || whole == 0, "at {length}");
        if let Ok(player) = player {
            assert_eq!(read(growing.path()).unwrap().0, records[..whole], "at {length}");
            assert!(matches!(&player.notices()[..], [only] if only.contains("truncated")));
        }
    }
}

#[test]
fn damage_is_skipped_and_counted_and_never_becomes_a_figure() {
    let records = Synthetic::new(1, 2).run(100);
    let (sound, records) = (encoded(&records), timed(records));
    let flipped_bit = (0..8_u8).prop_map(|bit| vec![1_u8 << bit]);
    let noise = prop_oneof![flipped_bit, vec(any::<u8>(), 64)];
    let harmed = Cell::new(0);
    check("damage", 150, &(0..sound.len() - 64, noise), |(place, noise)| {
        let mut bytes = sound.clone();
        bytes[place..].iter_mut().zip(noise).for_each(|(byte, noise)| *byte ^= noise);
        let (found, notices) = read(file_of(&bytes).path()).unwrap();
        let mut written = records.iter();
        assert!(found.iter().all(|record| written.any(|known| known == record)), "at {place}");
        assert!(found.len() * 100 > records.len() * 80, "at {place}: {}", found.len());
        if found.len() < records.len() {
            harmed.set(harmed.get() + 1);
            assert!(notices.contains("damaged part"), "at {place}: {notices}");
        }
    });
    assert!(harmed.get() > 50);
}

fn compressed(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).expect("zstd data")
}

#[test]
fn other_files_and_newer_versions_are_refused_by_name() {
    for (bytes, words) in [
        (compressed("{\"format\":\"gpulinktop-recording\",\"version\":2}\n"), "format version 2"),
        (compressed("a tar archive"), "zstd data of another kind"),
        (b"{\"format\":\"gpulinktop-recording\"".to_vec(), "before its first record"),
        (b"{\n  \"format\": \"gpulinktop-recording\",\n".to_vec(), "jq -c"),
        (compressed("{\"frame\":{\"at\":1}}\n"), "lacks the first line"),
        (b"{\"schema\":1}".to_vec(), "JSON output"),
        (b"\x1f\x8b\x08".to_vec(), "gzip"),
        (b"hello\n".to_vec(), "it is text"),
        (Vec::new(), "empty"),
    ] {
        assert!(refusal(&bytes).contains(words), "{}", refusal(&bytes));
    }
    assert!(
        Recording::open(tempdir().unwrap().path())
            .err()
            .unwrap()
            .to_string()
            .contains("a directory")
    );
}

#[test]
fn a_decompression_bomb_is_refused() {
    let records = Synthetic::new(1, 1).run(2);
    let text = zstd::decode_all(&encoded(&records)[..]).unwrap();
    let one_line = zstd::encode_all(std::io::repeat(b' ').take(9 << 20), 1).unwrap();
    let padded = [vec![b' '; 4 << 20], serde_json::to_vec(&records[0]).unwrap(), vec![b'\n']];
    let many_lines = zstd::encode_all(&padded.concat()[..], 1).unwrap().repeat(20);
    for bomb in [one_line, many_lines] {
        let bytes = [zstd::encode_all(&text[..], 1).unwrap(), bomb].concat();
        assert!(refusal(&bytes).contains("decompression bomb"));
    }
}
