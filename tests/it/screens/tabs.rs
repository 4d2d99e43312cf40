//! What the tabs say about machines with something unusual to say.

use gpulinktop::dashboard::Frontend;
use gpulinktop::driver::Termination;
use gpulinktop::sample::Source;
use gpulinktop::sim::SentSignal;
use gpulinktop::ui::Input;
use unicode_width::UnicodeWidthStr;

use super::desk::{Desk, Setup};

const JOBS: &str = "base = 'h100-vm'
[[job]]\npid = 501\ncommand = 'python 訓練.py'\nmemory = '2GiB'
[[job]]\npid = 502\ncommand = 'serve'\nmemory = '9GiB'\ngrowth = '50MiB/s'";

#[test]
fn estimates_and_silent_gpus_are_never_plain_numbers() {
    Desk::at("dgx1-v100").shows("~ estimate");
    for (kind, word) in [("lost-gpu", "lost"), ("stuck-calls", "stale")] {
        let machine =
            format!("base = 'h100-nvl'\n[[fault]]\nkind = '{kind}'\ngpus = [1]\nafter = '1s'");
        let screen = Desk::at(&machine).wait(6.0).screen();
        let row = screen.lines().find(|line| line.contains("1 H100")).unwrap();
        assert!(row.matches(word).count() >= 5 && !row.contains("0.0"), "{screen}");
    }
}

#[test]
fn the_links_tab_explains_switches_refusals_and_c2c() {
    Desk::at("hgx-h100").keys("2→→→").shows("Behind a switch");
    Desk::at("rtx4090-x8")
        .keys("2→→")
        .shows("chipset is not supported")
        .keys("→→")
        .shows("shared by 4");
    Desk::at("narrow-port").keys("2←←").shows("narrowest");
    Desk::at("gh200").shows("C2C in").keys("2").shows("10 links");
    Desk::at("hgx-h100").keys("2→").lacks("cuda:").keys("c").wait(2.0).shows("gpu0  cuda:7");
}

fn lists_501_before_502(desk: &mut Desk) -> bool {
    desk.screen().find(" 501 ") < desk.screen().find(" 502 ")
}

#[test]
fn processes_are_sorted_filtered_and_inspected() {
    let mut desk = Desk::at(JOBS);
    assert!(!lists_501_before_502(desk.keys("3")) && lists_501_before_502(desk.keys("r")));
    desk.wait(25.0).shows("▲ full in").shows("python 訓練.py");
    desk.keys("/SERVE\n")
        .lacks("訓練")
        .keys("\n")
        .wait(1.0)
        .shows("Process 502")
        .shows("a second for");
    desk.keys("\x1b\x1b").shows("訓練");
}

#[test]
fn a_signal_needs_a_live_machine_and_a_yes() {
    Desk::at(JOBS).keys("3t").shows("No signal can be sent");
    let mut desk = Desk::with(JOBS, Setup { source: Source::Live, ..Setup::default() });
    desk.keys("3jK").shows("Send SIGKILL to process 501 of demo?").keys("n").wait(1.0);
    assert_eq!(desk.simulator.signals(), []);
    assert_eq!(
        desk.keys("ty").wait(1.0).simulator.signals(),
        [SentSignal { pid: 501, how: Termination::Term }]
    );
}

/// Says for each warning or fault mark on the screen whether it is drawn in reverse video.
fn marks_in_reverse(desk: &mut Desk) -> Vec<bool> {
    let screen = desk.cells();
    let badges = screen.rows().flatten().filter(|cell| ['!', '✗'].contains(&cell.glyph));
    badges.map(|cell| cell.style.is_reversed).collect()
}

#[test]
fn a_new_finding_stands_out_until_the_doctors_tab_is_opened() {
    let mut desk = Desk::at("slow-link");
    // The second and fourth marks, before the finding's words and on the link, are no badges.
    assert_eq!(marks_in_reverse(desk.wait(15.0)), [true, false, true, false]);
    assert_eq!(marks_in_reverse(desk.keys("51")), [false; 4]);
}

#[test]
fn the_lab_says_why_an_experiment_does_not_apply() {
    let mut desk = Desk::at("h100-vm");
    desk.keys("4↓\n").shows("It needs two GPUs").wait(1.0);
    assert_eq!(desk.simulator.contexts_created(), 0);
}

#[test]
fn clicks_and_the_wheel_select() {
    let mut desk = Desk::at("pcie-16");
    desk.click_on("Doctor").shows("Findings").click_on("Traffic");
    for _ in 0..15 {
        desk.controller.input(&Input::Wheel { down: true });
    }
    desk.shows("gpu15 PCIe").click_on("12 PRO 6000").shows("gpu12 PCIe");
}

#[test]
fn a_small_window_says_what_it_needs() {
    Desk::at("h100-vm").resize(59, 10).shows("too small").shows("60x16");
}

#[test]
fn a_tab_that_is_chosen_while_the_source_opens_is_shown_but_no_load_starts() {
    let mut desk = Desk::with("pageable-job", Setup { typed_ahead: "c6", ..Setup::default() });
    desk.wait(5.0).shows("ms a sample").shows("slow-copies");
    assert!(desk.controller.model().is_some_and(|model| model.flows.is_empty()));
}

#[test]
fn an_idle_machine_writes_next_to_nothing() {
    let mut desk = Desk::at("base = 'h100-vm'\nbackground = false");
    let rate = desk.resize(160, 48).wait(70.0).output_rate(30);
    assert!(rate <= 200, "{rate} B/s");
}

#[test]
fn wide_characters_and_accents_keep_the_border_in_its_column() {
    let machine = "base = 'h100-vm'\nbackground = false
[[job]]\nmemory = '1GiB'\ncommand = 'cafe\u{301} 模型 a\u{200d}b'";
    let screen = Desk::at(machine).shows("cafe\u{301} 模型 ab ").screen();
    let row = screen.lines().find(|row| row.contains("模型")).expect("it is on screen");
    assert_eq!(row.width(), 80, "{screen}");
}
