//! Starting, changing and stopping traffic from the keyboard.

use gpulinktop::dashboard::Frontend;
use gpulinktop::dashboard::Settings;
use gpulinktop::session::Options;
use gpulinktop::spec::NamedLoad;
use gpulinktop::ui::Input;

use super::desk::{Desk, Setup};

const BUSY: &str = "base = 'h100-nvl'\n[[job]]\nmemory = '30GiB'\nutilization = 90\nstays = true";

#[test]
fn one_key_copies_to_the_selected_gpu_and_one_stops_it() {
    let mut desk = Desk::at("hgx-h100");
    assert_eq!(desk.simulator.contexts_created(), 0);
    desk.keys("jjc").wait(4.0).shows("PCIe, proved").shows("normal").shows("verified");
    assert_eq!(desk.running(), ["host:gpu2"]);
    for gpu in 0..8 {
        desk.shows(&format!("{gpu} H100"));
    }
    assert!(desk.keys("x").wait(1.0).running().is_empty());
}

#[test]
fn the_editor_builds_a_spec_from_presets_options_and_typing() {
    let mut desk = Desk::at("h100-nvl");
    desk.keys("l↓\t↓↓→").shows("--load gpu0:host,both");
    desk.keys(",rate=5Gb/s\n").shows("could mean bits").wait(1.0);
    assert!(desk.running().is_empty());
    desk.keys("\x1bl,SIZE = 1m\n").wait(2.0);
    assert_eq!(desk.running(), ["host:gpu0,size=1MiB"]);
}

#[test]
fn single_loads_are_changed_and_stopped() {
    let mut desk = Desk::at("h100-nvl");
    desk.keys("c").wait(2.0).keys("jc").wait(2.0).keys("]e,rate=5GB/s\n").wait(2.0);
    assert_eq!(desk.running(), ["host:gpu1", "host:gpu0,rate=5GB/s"]);
    assert_eq!(desk.keys("d").wait(1.0).running(), ["host:gpu1"]);
}

#[test]
fn a_change_to_a_gpu_that_is_not_here_is_refused_in_the_editor() {
    let mut desk = Desk::at("h100-nvl");
    desk.keys("c").wait(2.0).keys("e\t\thost:9\n").shows("there is no gpu9").wait(1.0);
    assert_eq!(desk.running(), ["host:gpu0"]);
}

#[test]
fn a_change_that_is_over_the_budget_leaves_the_old_load_running() {
    let mut desk = Desk::at("h100-nvl");
    desk.keys("l0:0,size=16GiB\n").wait(3.0).keys("e\t\t0:0,size=60GiB\n").wait(2.0);
    assert_eq!(desk.shows("over the memory budget").running(), ["gpu0:gpu0,size=16GiB"]);
    // This one fits only in place of the old one, and not beside it.
    desk.keys("]e\t\t0:0,size=20GiB\n").wait(3.0);
    assert_eq!(desk.running(), ["gpu0:gpu0,size=20GiB"]);
}

#[test]
fn a_finished_load_keeps_its_proof() {
    Desk::at("h100-nvl").keys("l0:1,for=2s\n").wait(4.0).shows("done").shows("NVLink, proved");
}

#[test]
fn a_gpu_whose_links_are_down_says_so_and_is_the_one_compared() {
    let mut desk = Desk::at("links-down");
    desk.wait(1.0).shows("down").lacks("no NVLink").shows("▸2 H100").keys("jjjv").shows("gpu5 → ");
}

#[test]
fn named_loads_are_presets() {
    let presets =
        vec![NamedLoad { name: "drip".to_owned(), spec: "host:gpu0,rate=1GB/s".parse().unwrap() }];
    let settings = Settings { presets, ..Settings::default() };
    let mut desk = Desk::with("h100-vm", Setup { settings, ..Setup::default() });
    assert_eq!(
        desk.keys("l").click_on("drip").keys("\n").wait(2.0).running(),
        ["host:gpu0,rate=1GB/s"]
    );
}

#[test]
fn a_busy_gpu_is_loaded_only_after_a_yes() {
    let settings = Settings { loads: vec!["host:gpu0".parse().unwrap()], ..Settings::default() };
    let mut desk = Desk::with(BUSY, Setup { settings, ..Setup::default() });
    desk.shows("The GPU is busy").keys("\n").wait(1.0).keys("n").wait(1.0).lacks("The GPU is busy");
    assert_eq!(desk.simulator.contexts_created(), 0);
    assert_eq!(desk.keys("c").wait(2.0).keys("y").wait(2.0).running(), ["host:gpu0"]);
    desk.keys("xv").wait(3.0).shows("The GPU is busy").keys("y").wait(8.0).shows("times as fast");
}

#[test]
fn a_failed_load_shows_its_cause() {
    let mut desk = Desk::at("rtx4090-x8");
    desk.keys("lgpu0:gpu1,peer=on\n").wait(2.0).keys("j").shows("failed").shows("chipset");
}

#[test]
fn read_only_and_stray_pastes_start_nothing() {
    let settings = Settings { read_only: true, ..Settings::default() };
    let options = Options { read_only: true, ..Options::default() };
    let mut guarded = Desk::with("h100-nvl", Setup { settings, options, ..Setup::default() });
    for keys in ["c", "l", "v", "4\n", "5a"] {
        guarded.keys(keys).shows("because of --read-only").wait(1.0);
    }
    assert_eq!(guarded.simulator.contexts_created(), 0);

    let mut desk = Desk::at("h100-nvl");
    desk.controller.input(&Input::Paste("cv\n".to_owned()));
    assert_eq!(desk.wait(2.0).simulator.contexts_created(), 0);
}

#[test]
fn a_pause_holds_the_view_but_not_the_stop_key() {
    let mut desk = Desk::at("h100-vm");
    let paused = desk.keys("c").wait(3.0).keys(" ").shows("PAUSED").screen();
    assert_eq!(desk.wait(3.0).keys("x").wait(1.0).screen(), paused);
    assert!(desk.keys(" ").running().is_empty());
}

#[test]
fn the_comparison_repeats_follows_the_pair_and_ends_when_left() {
    let mut desk = Desk::at("hgx-h100");
    desk.keys("vr").wait(12.0).shows("repeating").shows("gpu0 → gpu1");
    desk.keys("→s")
        .lacks("times as fast")
        .wait(10.0)
        .shows("gpu0 → gpu2, 1 GiB")
        .shows("times as fast");
    assert!(desk.simulator.contexts_created() >= 3);
    let contexts = desk.keys("\x1b").wait(2.0).simulator.contexts_created();
    assert!(desk.wait(5.0).running().is_empty());
    assert_eq!(desk.simulator.contexts_created(), contexts);
}

#[test]
fn without_nvlink_the_comparison_says_why_and_offers_another() {
    let mut desk = Desk::at("h100-vm");
    desk.shows("no NVLink").keys("v").wait(1.0).shows("there is only one GPU");
    assert_eq!(desk.simulator.contexts_created(), 0);
    desk.keys("\n").wait(10.0).shows("Pinned is").shows("as fast as Pageable");
    Desk::at("pcie-16").keys("v\n").wait(8.0).shows("as fast as Staged PCIe");
}

fn pool_trims(desk: &Desk) -> Option<u64> {
    desk.simulator.calls().get("cuMemPoolTrimTo").copied()
}

#[test]
fn a_pools_threshold_changes_while_it_runs() {
    let mut desk = Desk::at("h100-vm");
    desk.keys("lalloc:gpu0,allocator=pool\n3").wait(2.0).shows("gpu0 pool");
    let id = desk.model().flows[0].status.id;
    for _ in 0..4 {
        desk.keys("p").wait(1.0);
    }
    assert_eq!(desk.running(), ["alloc:gpu0,allocator=pool,keep=all"]);
    assert_eq!(desk.model().flows[0].status.id, id);
    let before = pool_trims(&desk);
    assert!(pool_trims(desk.keys("T").wait(1.0)) > before);
}

#[test]
fn the_active_test_runs_only_after_its_notice() {
    let mut desk = Desk::at("lost-data");
    desk.keys("5a").shows("can hang").wait(1.0);
    assert_eq!(desk.simulator.contexts_created(), 0);
    desk.keys("y").wait(40.0).shows("✗ fault");
}
