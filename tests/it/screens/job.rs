//! The Job tab, and the line on the Traffic tab that points to it.

use std::sync::Arc;
use std::time::Duration;

use gpulinktop::dashboard::Frontend;
use gpulinktop::dashboard::{Controller, Settings};
use gpulinktop::model::Gpu;
use gpulinktop::record::RecordTarget;
use gpulinktop::sample::GpuId;
use gpulinktop::session::Options;
use gpulinktop::sim::Injected;
use gpulinktop::ui::{Depth, Glyphs, Theme};
use insta::assert_snapshot;

use super::desk::{COLOR, Desk, Setup};

const COUNTER_CALL: &str = "nvmlDeviceGetFieldValues";
/// The scope's pieces come this far apart, in seconds.
const PIECE: f64 = 0.25;
const NO_PERMISSION: u32 = 4;

/// A machine whose only job is on gpu0, and copies in at `rate` with this `burst`.
fn job_on(base: &str, rate: &str, burst: &str) -> String {
    format!(
        "base = '{base}'\nbackground = false
[[job]]\ngpus = [0]\ncommand = 'python train.py'\nmemory = '20GiB'\nutilization = 30
traffic = [{{ from = 'host', to = 'gpu0', rate = '{rate}', burst = '{burst}' }}]\n"
    )
}

fn slow_copies_on(base: &str) -> String {
    job_on(base, "4GB/s", "44ms/22ms")
}

/// Eight GPUs with jobs at 99%, but for gpu4.
fn one_gpu_at(percent: u32) -> String {
    format!(
        "base = 'hgx-h100'\nbackground = false
[[job]]\ngpus = [0, 1, 2, 3, 5, 6, 7]\nmemory = '60GiB'\nutilization = 99
[[job]]\ngpus = [4]\nmemory = '60GiB'\nutilization = {percent}\n"
    )
}

fn watching(machine: &str) -> Desk {
    let mut desk = Desk::at(machine);
    desk.keys("6").wait(5.0);
    desk
}

/// The GPUs whose traces grow during the next second.
fn traced_gpus(desk: &mut Desk) -> Vec<GpuId> {
    let from = desk.wait(2.0 * PIECE).clock.now();
    let gpus = desk.wait(1.0).model().gpus.iter();
    let traced = gpus.filter(|gpu| gpu.job.trace().is_some_and(|trace| trace.end() > from));
    traced.map(Gpu::id).collect()
}

/// Asks the driver rather than the model, and lets no event loop run meanwhile.
fn is_polling_fast(desk: &Desk) -> bool {
    let before = desk.simulator.calls()[COUNTER_CALL];
    desk.clock.sleep(Duration::from_secs(1));
    desk.simulator.calls()[COUNTER_CALL] - before > 300
}

fn line_with(desk: &mut Desk, text: &str) -> String {
    let screen = desk.shows(text).screen();
    screen.lines().find(|line| line.contains(text)).unwrap_or_default().to_owned()
}

/// The columns at which bursts begin, in the row just above the time axis.
fn burst_starts(desk: &mut Desk) -> Vec<usize> {
    let cells: Vec<char> = line_with(desk, "│ in  ").chars().collect();
    (1..cells.len()).filter(|at| is_bar(cells[*at]) && !is_bar(cells[at - 1])).collect()
}

fn is_bar(glyph: char) -> bool {
    ('\u{2801}'..='\u{28ff}').contains(&glyph)
}

/// The labels of both axes.
fn scales(desk: &mut Desk) -> Vec<String> {
    let screen = desk.screen();
    let values = screen.lines().filter_map(|line| Some(line.split_once('┤')?.0.to_owned()));
    values.chain([line_with(desk, " 0 ms")]).collect()
}

#[test]
fn whole_screens() {
    let mut desk = watching(&slow_copies_on("h100-nvl"));
    assert_snapshot!("slow_copies", desk.screen());
    assert_snapshot!("slow_copies_large", desk.resize(160, 48).screen());
    assert_snapshot!("slow_copies_smallest", desk.resize(60, 16).screen());

    let both_ways = slow_copies_on("h100-vm")
        .replace("}]", "}, { from = 'gpu0', to = 'host', rate = '3GB/s', burst = '10ms/56ms' }]");
    let theme = Theme { depth: Depth::None, glyphs: Glyphs::Ascii };
    let mut desk = Desk::with(&both_ways, Setup { theme, ..Setup::default() });
    assert_snapshot!("both_ways_in_ascii", desk.resize(100, 30).keys("6").wait(5.0).screen());
}

#[test]
fn both_demos_show_their_steps() {
    watching("pageable-job").shows("held on the step").shows("slow-copies").shows("`bench memory`");
    watching("hgx-h100").shows("held on the step").shows("bound by its kernels");
}

#[test]
fn the_scope_runs_only_for_the_gpu_whose_trace_is_on_screen() {
    let mut desk = Desk::at(&slow_copies_on("h100-nvl"));
    assert_eq!(traced_gpus(&mut desk), []);
    assert_eq!(traced_gpus(desk.keys("6")), [GpuId(0)]);
    assert_eq!(traced_gpus(desk.keys("↓")), [GpuId(1)]);
    assert_eq!(traced_gpus(desk.keys("1")), []);
    assert!(is_polling_fast(desk.keys("6")));
    assert!(!is_polling_fast(desk.keys(" ")));
    assert!(is_polling_fast(desk.keys(" ")));
    assert!(!is_polling_fast(desk.keys("v")));
}

#[test]
fn the_scope_stops_for_a_suspension_and_starts_again_after_it() {
    let mut desk = watching(&slow_copies_on("h100-vm"));
    desk.controller.come_to_rest();
    assert!(!is_polling_fast(&desk));
    assert_eq!(traced_gpus(&mut desk), [GpuId(0)]);
}

#[test]
fn a_trace_from_an_earlier_visit_is_not_shown() {
    let mut desk = watching(&slow_copies_on("h100-vm"));
    desk.keys("1").wait(1.0).keys("6").shows("Waiting for the first trace").lacks("a sample");
    desk.lacks("every 66").wait(2.0).shows("ms a sample").shows("every 66");
    desk.keys("1").wait(1.0).keys(" 6").shows("frozen without a trace").lacks("a sample");
}

#[test]
fn the_trace_is_held_on_the_step_and_its_scales_keep_still() {
    let mut desk = watching(&slow_copies_on("h100-vm"));
    let (first_starts, first_scales) = (burst_starts(&mut desk), scales(&mut desk));
    assert_eq!(first_starts.len(), 4, "{}", desk.screen());
    for _ in 0..20 {
        let starts = burst_starts(desk.wait(PIECE).shows("held on the step"));
        assert_eq!(starts.len(), first_starts.len());
        assert!(starts.iter().zip(&first_starts).all(|(now, first)| now.abs_diff(*first) <= 1));
        assert_eq!(scales(&mut desk), first_scales);
    }
    // The read requests of those copies are not traffic going out.
    desk.lacks("│ out");
}

#[test]
fn zooming_out_loses_no_burst_and_leaves_the_other_charts_alone() {
    let mut desk = watching(&job_on("h100-vm", "40GB/s", "1ms/499ms"));
    desk.keys("------").wait(PIECE).shows(" 3 s ");
    assert!(burst_starts(&mut desk).len() >= 7, "{}", desk.screen());
    desk.keys("1").shows(" -60 s ").keys("6").wait(5.0).shows(" 3 s ");
    desk.click_on("f fit").lacks(" 3 s ").lacks("f fit");
}

#[test]
fn a_frozen_trace_stays_and_can_be_zoomed_and_moved() {
    let mut desk = watching(&slow_copies_on("h100-vm"));
    desk.keys("←").shows("Press space first");
    let frozen = desk.keys(" ").shows("frozen").screen();
    assert_eq!(desk.wait(5.0).screen(), frozen);
    desk.keys("++").shows("20 ms").lacks("200 ms").keys("←←").shows("-40 ms");
    assert_eq!(desk.keys("f").screen(), frozen);
    // Moving stops at the start of the trace, so the axis has no gap.
    desk.keys(&"←".repeat(200));
    assert!(!line_with(&mut desk, "┼").contains('·'));
}

#[test]
fn time_that_was_not_read_is_a_gap() {
    let mut desk = Desk::at("base = 'h100-vm'\nbackground = false");
    desk.keys("6").wait(1.1).shows("running free").shows("no job").shows("No job is on this GPU");
    let axis = line_with(&mut desk, "┼");
    assert!(axis.contains("·····") && axis.contains("─────"), "{axis}");
    assert!(!line_with(desk.wait(2.0), "┼").contains('·'));
}

#[test]
fn windows_are_named_and_their_figures_marked() {
    let mut desk = watching(&job_on("dgx1-v100", "4GB/s", "400ms/200ms"));
    desk.shows("~ windows, 4").shows("≤30% utilisation");
    assert!(line_with(&mut desk, "│ In ").contains('~'));
}

#[test]
fn an_unreadable_link_says_why_and_the_frames_still_give_a_verdict() {
    let computing = "\nbackground = false\n[[job]]\nmemory = '9GiB'\nutilization = 99";
    watching(&format!("base = 'gh200'{computing}"))
        .shows("over C2C")
        .shows("This job is bound by its kernels");

    let mut desk = Desk::at(&format!("base = 'h100-vm'{computing}"));
    for call in [COUNTER_CALL, "nvmlDeviceGetPcieThroughput"] {
        desk.simulator.inject(call, 0, u64::MAX, Injected::Code(NO_PERMISSION));
    }
    desk.keys("6").wait(3.0).shows("denies this user").shows("This job is bound by its kernels");
}

#[test]
fn a_gpu_that_stops_answering_keeps_no_verdict() {
    for (kind, said) in [("lost-gpu", "gone from the bus"), ("stuck-calls", "s old")] {
        let fault = format!("[[fault]]\nkind = '{kind}'\ngpus = [0]\nafter = '9s'");
        let mut desk = watching(&(slow_copies_on("h100-nvl") + &fault));
        desk.shows("slow-copies").wait(8.0).shows(said).shows("nothing can be said of its job");
        desk.lacks("slow-copies").lacks("every 66").lacks("%");
    }
}

#[test]
fn a_shared_gpu_says_so() {
    let second_job = "[[job]]\ngpus = [0]\ncommand = 'serve'\nmemory = '2GiB'";
    watching(&(slow_copies_on("h100-vm") + second_job))
        .shows("shared by 2: python train.py")
        .shows("their sum");
}

#[test]
fn a_replay_shows_recorded_traces_and_then_their_age() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.jsonl.zst");
    let options = Options { record: Some(RecordTarget::at(&path)), ..Options::default() };
    let mut desk = Desk::with(&slow_copies_on("h100-vm"), Setup { options, ..Setup::default() });
    desk.wait(3.0).keys("6").wait(6.0).keys("1").wait(30.0);
    let idle = Controller::new(COLOR, Settings::default(), Arc::clone(&desk.clock), &desk.signal);
    std::mem::replace(&mut desk.controller, idle).close().unwrap();

    desk.replay(&path).keys("6").wait(3.0).shows("The recording has no trace");
    desk.wait(7.0).shows("ms a sample").shows("every 66").shows("slow-copies").lacks(" old");
    desk.wait(21.0).shows(" s old").shows("without a present trace").lacks("every 66");
    desk.keys("0").wait(1.0).shows("The recording has no trace");
}

#[test]
fn the_scope_writes_little_to_the_terminal() {
    let rate = watching("pageable-job").resize(160, 48).output_rate(10);
    assert!(rate <= 4000, "{rate} B/s");
}

#[test]
fn the_table_of_a_large_window_selects() {
    let mut desk = watching(&one_gpu_at(35));
    desk.resize(120, 35).click_on("4 H100").wait(2.0).shows("╭ gpu4 ");
    assert!(line_with(&mut desk, "▸4 H100").contains("host"));
    assert!(line_with(&mut desk, " 3 H100").contains("compute"));
}

#[test]
fn a_starved_gpu_is_named_and_the_job_tab_opens_on_it() {
    let mut desk = Desk::at(&one_gpu_at(35));
    desk.lacks("Why?").wait(6.0).shows("gpu4 computes for only 35% of the time, its siblings");
    desk.shows(" 7 H100").keys("6").shows("╭ gpu4 ");
    desk.keys("1↑6").shows("╭ gpu3 ").keys("1").click_on("Why?").shows("╭ gpu4 ");
}

#[test]
fn a_gpu_is_starved_below_half_or_far_behind_its_siblings() {
    Desk::at(&one_gpu_at(65)).wait(8.0).shows("gpu4 computes for only 65%");
    Desk::at(&one_gpu_at(85)).wait(8.0).lacks("Why?");
    Desk::at(&slow_copies_on("dgx1-v100")).wait(8.0).shows("gpu0 is busy for only");
}

#[test]
fn the_line_does_not_flicker_for_a_job_near_the_limit() {
    let swinging = "base = 'h100-vm'\nbackground = false
[[job]]\nmemory = '9GiB'\nutilization = 47\nuntil = '10s'
[[job]]\nmemory = '9GiB'\nutilization = 53\nafter = '10s'\nuntil = '30s'
[[job]]\nmemory = '9GiB'\nutilization = 90\nafter = '30s'";
    let mut desk = Desk::at(swinging);
    desk.wait(6.0).shows("Why?").wait(22.0).shows("only 53%").wait(9.0).lacks("Why?");
}

#[test]
fn neither_the_demo_nor_our_own_load_is_a_starved_job() {
    let mut desk = Desk::at("hgx-h100");
    for keys in ["", "c", "x"] {
        desk.keys(keys);
        for _ in 0..60 {
            desk.wait(0.5).lacks("Why?");
        }
    }
}

#[test]
fn the_traffic_tab_gives_the_kernel_share_or_marks_utilisation() {
    let mut desk = Desk::at(&one_gpu_at(35));
    assert!(line_with(desk.shows(" kern "), " 4 H100").ends_with(" 35%  │"));
    Desk::at("dgx1-v100").shows(" util ").lacks("kern");
    let denied = one_gpu_at(35) + "[[fault]]\nkind = 'gpm-denied'\ngpus = [4]";
    assert!(line_with(&mut Desk::at(&denied), " 4 H100").contains("≤35%"));
}
