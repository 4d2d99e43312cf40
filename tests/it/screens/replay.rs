//! The replay controls, on a recording of a simulated run.

use gpulinktop::dashboard::Frontend;
use gpulinktop::record::Writer;
use gpulinktop::sample::Experiment;

use super::desk::Desk;
use crate::synthetic::Synthetic;

/// The thread that reads the recording runs only while the test waits.
const A_MOMENT: f64 = 0.001;

/// Ten minutes with a frame a second and one experiment halfway, less `cut` bytes at the end.
fn replaying(cut: usize) -> Result<(Desk, tempfile::NamedTempFile), Box<dyn std::error::Error>> {
    let (mut source, mut writer) = (Synthetic::new(2, 4), Writer::new(Vec::new())?);
    let mut records = source.run(300);
    records.extend(source.experiment("quick"));
    records.extend((0..300).flat_map(|_| source.second(|_| {})));
    records.iter().try_for_each(|record| writer.write(record))?;
    let (bytes, file) = (writer.finish()?, tempfile::NamedTempFile::new()?);
    std::fs::write(&file, &bytes[..bytes.len() - cut])?;

    let mut desk = Desk::at("h100-vm");
    desk.replay(file.path());
    Ok((desk, file))
}

#[test]
fn a_recording_plays_pauses_steps_seeks_and_ends() {
    let (mut desk, _file) = replaying(0).unwrap();
    desk.shows("REPLAY").wait(5.5).shows(" 0:05/");
    desk.keys(" ").wait(5.0).shows("paused").shows(" 0:05/");
    desk.keys("..,").wait(A_MOMENT).shows(" 0:06/").keys(">><").wait(A_MOMENT).shows(" 0:16/");
    desk.keys("]]] ").wait(2.01).shows("playing 8×").shows(" 0:32/");
    desk.keys("n").wait(A_MOMENT).shows("paused");
    assert!(desk.model().conclusion_of(Experiment::Quick).is_some());
    desk.keys("} ").wait(1.0).shows("ended");
    assert_eq!(desk.controller.deadline(), None);
    desk.keys("0").wait(A_MOMENT).shows(" 0:00/").keys("4\n").shows("This is a recording");
}

#[test]
fn damage_is_announced() {
    let (mut desk, _file) = replaying(9).unwrap();
    desk.shows("1 notice").keys("N").shows("Notices").lacks("No damage");
}
