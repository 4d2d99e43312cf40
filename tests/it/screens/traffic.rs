//! What the first screen tells of a machine, without a key being pressed.

use gpulinktop::dashboard::Settings;
use gpulinktop::record::Redactor;
use gpulinktop::sample::{Event, EventKind, Record};
use gpulinktop::ui::LocalZone;

use super::desk::{Desk, Setup};

const ONE_STARVED: &str = "base = 'hgx-h100'\nbackground = false
[[job]]\ngpus = [0,1,2,3,5,6,7]\nmemory = '60GiB'\nutilization = 99
[[job]]\ngpus = [4]\nmemory = '60GiB'\nutilization = 35";
const FILLING: &str = "base = 'h100-vm'\nbackground = false
[[job]]\npid = 600\nuser = 'ann'\ncgroup = '/system.slice/slurmstepd.scope/job_777/step_0'
memory = '70GiB'\ngrowth = '2GiB/s'\nuntil = '20s'";
const SHARED: &str = "base = 'h100-vm'\nbackground = false
[[job]]\npid = 501\nmemory = '2GiB'\nutilization = 60
[[job]]\npid = 502\nmemory = '2GiB'\nutilization = 25";
const PROCESS_CALL: &str = "nvmlDeviceGetProcessUtilization";

fn line_with(desk: &mut Desk, text: &str) -> String {
    let screen = desk.shows(text).screen();
    screen.lines().find(|line| line.contains(text)).expect("it is on screen").to_owned()
}

fn events_of(desk: &Desk, kind: EventKind) -> Vec<Event> {
    desk.model().journal.of_kind(kind).cloned().collect()
}

#[test]
fn a_fault_is_put_in_words_and_its_gpu_is_selected_until_the_user_chooses() {
    let mut desk = Desk::at("links-down");
    let screen = desk.wait(3.0).screen();
    assert!(screen.lines().nth(1).is_some_and(|line| line.starts_with(" ✗ ")), "{screen}");
    assert!(line_with(&mut desk, "14/18").starts_with("│▸"), "{screen}");
    assert!(!line_with(desk.keys("↑").wait(3.0), "14/18").starts_with("│▸"));
    Desk::at("hgx-h100").lacks("✗").lacks("/18");
}

#[test]
fn the_strips_mark_the_odd_gpu_and_no_other() {
    let mut desk = Desk::at(ONE_STARVED);
    desk.wait(10.0).keys("←←").lacks("▼").keys("→→").shows("kernels 0-100 %").shows("gpu4 kernels");
    assert!(line_with(&mut desk, "35▼").contains("▸ 4 "));
    assert_eq!(desk.screen().matches(['▼', '▲']).count(), 1);
    Desk::at("hgx-h100").wait(60.0).lacks("▼").lacks("▲");
}

#[test]
fn the_strips_open_on_what_shows_the_trouble_until_the_user_chooses() {
    Desk::at(ONE_STARVED).wait(10.0).shows("kernels 0-100 %").shows("35▼");
    let mut desk = Desk::at("links-down");
    desk.shows("←→ NVLink")
        .shows("gpu2 NVLink")
        .shows("down✗")
        .keys("←")
        .wait(2.0)
        .shows("←→ PCIe");
}

#[test]
fn a_figure_never_touches_its_meter() {
    for width in [60, 80, 120] {
        let screen = Desk::at("hgx-h100").resize(width, 24).screen();
        let table: Vec<char> = screen.lines().take(10).flat_map(str::chars).collect();
        let mut meters = table.windows(2).filter(|pair| "■▪".contains(pair[1])).peekable();
        assert!(meters.peek().is_some() && meters.all(|pair| " ■".contains(pair[0])), "{screen}");
    }
}

#[test]
fn the_heat_map_is_shown_only_once_a_pair_has_a_figure() {
    let mut desk = Desk::at("base = 'hgx-h100'\nbackground = false");
    desk.resize(200, 50).lacks("Between GPUs").keys("lgpu0:gpu1\n").wait(3.0).shows("Between GPUs");
}

#[test]
fn a_training_node_stays_within_the_output_target() {
    let rate = Desk::every_second("hgx-h100").resize(160, 48).wait(120.0).output_rate(20);
    assert!(rate <= 4000, "{rate} B/s");
}

#[test]
fn every_process_of_a_training_node_is_listed() {
    let mut desk = Desk::at("hgx-h100");
    assert_eq!(desk.resize(120, 35).screen().matches("python train").count(), 8);
}

#[test]
fn a_full_gpu_is_marked_and_logged_once_and_the_exit_names_its_owner() {
    let mut desk = Desk::at(FILLING);
    desk.resize(200, 50).lacks("FULL").wait(10.0).shows("FULL").wait(15.0).lacks("FULL");
    assert_eq!(events_of(&desk, EventKind::Health).len(), 1);
    let screen = desk.shows("(ann, slurm").shows("memory is full").screen();
    assert!(screen.find("memory is full") < screen.find("exited"), "{screen}");

    let exit = events_of(&desk, EventKind::Memory).pop().expect("the exit");
    let redacted = format!("{:?}", Redactor::default().redact(Record::Event(exit)));
    assert!(redacted.contains("600 exited"), "{redacted}");
    assert!(!redacted.contains("ann") && !redacted.contains("slurm"), "{redacted}");
}

#[test]
fn the_swings_of_a_training_step_are_not_events() {
    let mut desk = Desk::at("hgx-h100");
    let events = events_of(desk.wait(60.0), EventKind::Memory);
    assert!(events.len() <= 24, "{events:#?}");
}

#[test]
fn times_are_in_the_local_zone_which_is_named() {
    let settings = Settings { zone: LocalZone::named("JST-9"), ..Settings::default() };
    let mut desk = Desk::with(FILLING, Setup { settings, ..Setup::default() });
    desk.resize(120, 35).wait(10.0).shows(" JST ").shows(" 09:00:0").lacks("UTC");
}

#[test]
fn processes_show_their_use_of_the_gpu_and_of_the_cpu() {
    let mut desk = Desk::at(SHARED);
    desk.resize(120, 35).wait(8.0);
    for (pid, share) in [(" 501 ", "60%"), (" 502 ", "25%")] {
        let line = line_with(&mut desk, pid);
        assert!(line.contains(share) && line.contains("100%"), "{line}");
    }
    assert!((2..=3).contains(&desk.simulator.calls()[PROCESS_CALL]));

    let mut alone = Desk::at(ONE_STARVED);
    assert!(alone.wait(8.0).keys("3").screen().contains("99%"));
    assert!(!alone.simulator.calls().contains_key(PROCESS_CALL));
}

#[test]
fn names_keep_what_tells_cards_apart() {
    Desk::at("h100-nvl").shows("▸0 H100 NVL ");
    Desk::at("hgx-h100").shows("▸0 H100  ");
}

#[test]
fn a_gpu_that_only_a_trace_could_judge_is_listed_as_not_traced() {
    let machine = "base = 'dgx1-v100'\nbackground = false\n[[job]]\ngpus = [3]\nmemory = '2GiB'
utilization = 35\ntraffic = [{ from = 'host', to = 'gpu3', rate = '3GB/s' }]";
    let mut desk = Desk::at(machine);
    desk.resize(120, 35).wait(3.0).keys("↑6").wait(6.0);
    assert!(line_with(&mut desk, "3 V100").contains("not traced"), "{}", desk.screen());
}
