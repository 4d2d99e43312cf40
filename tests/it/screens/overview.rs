//! The overview that a replay opens on, and the keys that lead from it to a moment.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use gpulinktop::dashboard::Frontend;
use gpulinktop::model::{RecordedDevice, Series};
use gpulinktop::record::{RecordTarget, Retention};
use gpulinktop::sample::{Digest, GpuId, Keyword, Mark, MarkKind, MeanAndPeak, Record};
use gpulinktop::session::Options;
use gpulinktop::source::Move;
use gpulinktop::units::Moment;
use proptest::collection::vec;
use proptest::prelude::{Strategy, prop_oneof};
use proptest::sample::select;

use super::desk::{Desk, Setup};
use crate::digested::with_overview;
use crate::property::check;
use crate::recordings::{encoded, file_of};
use crate::synthetic::{Synthetic, at};

/// The threads that read the recording run only while the test waits.
const A_MOMENT: f64 = 0.001;

/// A leak fills gpu2 shortly before 150 s. Then the job that shared it ends, and then the leaker.
const OUT_OF_MEMORY: &str = r#"
base = "hgx-h100"
background = false
[[job]]
gpus = [0, 1, 2, 3]
user = "user1"
pid = 5000
command = "python train.py --config big.yaml"
cgroup = "/system.slice/slurmstepd.scope/job_777/step_0/user/task_0"
memory = "60GiB"
until = "150s"
traffic = [
    { from = "host", to = "gpu0", rate = "9GB/s", burst = "100ms/400ms" },
    { from = "gpu0", to = "gpu1", rate = "100GB/s" },
]
[[job]]
gpus = [2]
user = "user2"
pid = 6000
command = "python eval.py"
cgroup = "/system.slice/slurmstepd.scope/job_888/step_0/user/task_0"
memory = "2GiB"
growth = "600MB/s"
after = "115s"
until = "152s"
[[job]]
gpus = [4, 5, 6, 7]
user = "user3"
pid = 7000
command = "python other.py"
memory = "30GiB"
utilization = 90
"#;

fn replaying_out_of_memory(folder: &Path) -> Desk {
    let path = folder.join("night/");
    let options = Options { record: Some(RecordTarget::at(&path)), ..Options::default() };
    let mut desk = Desk::with(OUT_OF_MEMORY, Setup { options, ..Setup::default() });
    desk.wait(180.0).close_and_replay(&path).wait(A_MOMENT);
    desk
}

#[test]
fn five_keys_from_opening_show_who_grew_who_was_killed_and_their_jobs() {
    let folder = tempfile::tempdir().unwrap();
    let mut desk = replaying_out_of_memory(folder.path());
    desk.shows("1 full").shows("2 exits").lacks("still reading");
    desk.keys("→→→").wait(A_MOMENT).shows("gpu2 is full").shows("paused");
    let screen = desk.screen();
    for words in [["exited, OOM?", "5000", "user1", "777"], ["grew", "6000", "user2", "888"]] {
        let is_listed = screen.lines().any(|line| words.iter().all(|word| line.contains(word)));
        assert!(is_listed, "{words:?} is not on screen:\n{screen}");
    }
    insta::assert_snapshot!("out_of_memory", screen);
    insta::assert_snapshot!("out_of_memory_large", desk.resize(120, 35).screen());

    desk.keys("\n").lacks("Marks").shows("▸gpu2");
    desk.keys(")").wait(A_MOMENT).shows("PID 6000 (user2, slurm 888) exited from gpu2, freeing");
    desk.keys(")").shows("There is no later mark.");
    desk.keys("((").wait(A_MOMENT).shows("gpu2 is full").keys("o").shows("Marks");
}

#[test]
fn a_folder_shows_a_gpu_that_only_its_later_files_have() {
    let folder = tempfile::tempdir().unwrap();
    for (hour, gpus) in [(0, 1), (1, 2), (2, 1)] {
        let mut source = Synthetic::new(gpus, 1);
        Arc::make_mut(&mut source.model.machine).started += Duration::from_hours(hour);
        fs::write(folder.path().join(format!("{hour}.rec.zst")), encoded(&source.run(9))).unwrap();
    }
    let mut desk = Desk::at("h100-vm");
    desk.replay(folder.path()).wait(A_MOMENT).lacks("gpu1");
    desk.keys("g01:00:05\n").wait(A_MOMENT).shows("gpu1").keys("↓").shows("▸gpu1");
    desk.keys("g02:00:05\n").wait(A_MOMENT).lacks("gpu1").keys("123456").lacks("gpu1");

    let only_it = Options { gpus: "1".parse().unwrap(), ..Options::default() };
    let (mut session, built) = with_overview(folder.path(), &only_it);
    let (history, device) = (&built.overview().history, RecordedDevice::Gpu(GpuId(1)));
    assert!(Series::all_of(GpuId(1)).any(|series| history.has(&device, series)));
    session.seek(Move::Jump(at(3605)));
    assert!(session.model.gpu(GpuId(1)).unwrap().traffic.host.is_ok());
}

#[test]
fn the_banner_tells_a_folder_that_is_paused_from_a_recording_that_has_stopped() {
    let parent = tempfile::tempdir().unwrap();
    let mut record = RecordTarget::at(parent.path().join("night/"));
    record.retention = Retention::of(&["16s".parse().unwrap()]);
    let options = Options { record: Some(record), ..Options::default() };
    let mut desk = Desk::with("h100-vm", Setup { options, ..Setup::default() });
    // The recorder may make the folder again at any moment, so this is tried until it holds.
    for attempt in 0.. {
        _ = fs::rename(parent.path().join("night"), parent.path().join(format!("{attempt}")));
        if fs::write(parent.path().join("night"), "in the way").is_ok() {
            break;
        }
    }
    while !desk.wait(0.5).screen().contains("Recording ") {}
    desk.shows("Recording paused").lacks("stopped");
}

#[test]
fn a_typed_time_is_gone_to_and_a_wrong_one_can_be_corrected() {
    let file = file_of(&encoded(&Synthetic::new(1, 0).run(400)));
    let mut desk = Desk::at("h100-vm");
    desk.replay(file.path()).wait(A_MOMENT);
    desk.keys("g00:5\n").wait(A_MOMENT).shows("paused");
    assert_eq!(desk.model().now(), at(300));
    desk.keys("g1:\n").shows("That is not a time").shows("Go to 1:");
    desk.keys("00\n").wait(A_MOMENT).shows("The recording ends before that time.");
    desk.keys("g2025-12-31 12:00\n").wait(A_MOMENT).shows("The recording starts after that time.");
    desk.keys("g90s\n").wait(A_MOMENT);
    assert_eq!(desk.model().now(), at(91));
    desk.shows("7 min from").keys("+").shows("100 s from").keys("s").shows(" PCIe in + out");
}

fn absurd_digest() -> impl Strategy<Value = Record> {
    let moment = prop_oneof![(0..8_u64).prop_map(at), select(&[Moment(1), Moment::NEVER])];
    let figure = select(&[0.0, 1e-30, 5e9, 9e19, -1.0, f32::MAX, f32::NAN]);
    let gpus = vec(select(&[GpuId(0), GpuId(1), GpuId(u32::MAX)]), 0..3);
    let mark = (moment.clone(), select(MarkKind::ALL), gpus).prop_map(|(at, kind, gpus)| Mark {
        at,
        kind,
        gpus,
        summary: (kind == MarkKind::Fault).then(|| "\u{1b}[2J日本語\n".into()),
        process: None,
        full_gpu: None,
    });
    let started =
        select(&[jiff::Timestamp::MIN, jiff::Timestamp::UNIX_EPOCH, jiff::Timestamp::MAX]);
    ([moment.clone(), moment], started, [figure.clone(), figure], vec(mark, 0..2)).prop_map(
        |(mut ends, started, figures, marks)| {
            ends.sort();
            let names = ["host-in", "memory-own", "rdma-in"];
            let series =
                BTreeMap::from(names.map(|name| (name.into(), MeanAndPeak::from(figures))));
            let devices = ["gpu0", "mlx5_0"].map(|name| (name.into(), series.clone())).into();
            Record::Digest(Digest { start: ends[0], end: ends[1], started, devices, marks }.into())
        },
    )
}

#[test]
fn absurd_digests_never_break_the_screen() {
    let sound = Synthetic::new(2, 1).run(6);
    let mut desk = std::cell::RefCell::new(Desk::at("h100-vm"));
    let case = (vec(absurd_digest(), 1..6), 60..130_u16, 16..40_u16);
    check("absurd digests", 60, &case, |(digests, width, height)| {
        let file = file_of(&encoded(&[&sound[..], &digests].concat()));
        let mut desk = desk.borrow_mut();
        desk.replay(file.path()).resize(width, height).wait(A_MOMENT).lacks("still reading");
        for key in ["→", "s", "→", "\n", "-", "o"] {
            desk.keys(key).wait(A_MOMENT).lacks("\u{1b}");
        }
    });
    assert!(!desk.get_mut().controller.has_ended());
}
