//! The grid of links, the two paths of the comparison, and the Lab's and the Doctor's own tables.

use gpulinktop::ui::{Depth, Glyphs, Theme};

use super::desk::{Desk, Setup};

#[track_caller]
fn row_with(desk: &mut Desk, text: &str) -> String {
    let screen = desk.screen();
    let row = screen.lines().find(|line| line.contains(text));
    row.unwrap_or_else(|| panic!("`{text}` is not on screen:\n{screen}")).to_owned()
}

#[test]
fn the_grid_tells_links_that_are_down_from_those_with_errors_and_the_unwired() {
    let mut down = Desk::at("links-down");
    assert_eq!(row_with(down.keys("2"), " 14/18 ✗").matches('✗').count(), 4);
    assert_eq!(row_with(&mut down, " 0/18 ✗").matches('✗').count(), 18);

    let mut errors = Desk::at("link-errors");
    let row = row_with(errors.wait(3.0).keys("2").shows("Link 7 of GPU 3"), "▸gpu3 ");
    assert_eq!(row.matches('!').count(), 1, "{row}");

    let mut bridged = Desk::at("h100-nvl");
    assert_eq!(row_with(bridged.keys("2").lacks("✗"), "12/12").matches('–').count(), 6);
}

#[test]
fn routes_fold_into_a_sentence_only_where_they_are_alike() {
    let mut switched = Desk::at("slow-link");
    switched.resize(120, 35).wait(5.0).keys("2").shows("Every pair of GPUs: 450 GB/s over NVLink");
    switched.shows("gpu0-1,3-7 at 63 GB/s, and gpu2 at 8 GB/s").lacks("to→");
    Desk::at("dgx1-v100").resize(120, 35).keys("2").shows("to→").lacks("Every pair");
}

#[test]
fn a_wide_matrix_of_routes_has_the_words_beside_it_and_a_dead_link_is_down_once() {
    let mut desk = Desk::at("links-down");
    let row = row_with(desk.resize(200, 50).keys("2"), "gpu2 → gpu5");
    assert!(row.contains("NV18 450"), "{row}");
    assert_eq!(row_with(&mut desk, "NV 3 ").matches("down").count(), 1);
}

#[test]
fn bytes_flow_along_the_path_in_use_and_move_with_the_frames() {
    let theme = Theme { depth: Depth::None, glyphs: Glyphs::Ascii };
    let mut desk = Desk::with("hgx-h100", Setup { theme, ..Setup::default() });
    let first = row_with(desk.keys("v").wait(1.0), "NVSwitch");
    assert!(first.contains("=*=") && !row_with(&mut desk, "host memory").contains('*'), "{first}");
    assert_eq!(row_with(desk.wait(0.1), "NVSwitch"), first);
    assert_ne!(row_with(desk.wait(0.4), "NVSwitch"), first);
    assert!(row_with(desk.wait(1.5), "host memory").contains("=*="));
    desk.wait(5.0).lacks("=*=");
}

#[test]
fn the_comparisons_charts_share_a_scale_and_stay_when_it_ends() {
    let mut desk = Desk::at("hgx-h100");
    let ended = desk.resize(120, 35).keys("v").wait(8.0).shows("end of the run").screen();
    assert_eq!(ended.matches("400┤").count(), 2, "{ended}");
    let later = desk.wait(120.0).screen();
    assert!(later.lines().skip(1).eq(ended.lines().skip(1)), "{ended}{later}");
    desk.keys("\n").wait(1.0).lacks("end of the run");
}

#[test]
fn a_small_window_has_the_paths_the_figures_and_both_charts() {
    for machine in ["hgx-h100", "slow-link"] {
        let mut desk = Desk::at(machine);
        desk.wait(5.0).keys("v").wait(8.0).shows("NVSwitch").shows("times as fast");
        desk.shows("NVLink out of").shows("PCIe out of").lacks("00 ms ─");
    }
}

#[test]
fn a_very_wide_lab_lists_the_loads_of_an_experiment_that_has_not_run() {
    let mut desk = Desk::at("hgx-h100");
    desk.resize(200, 50).keys("4").shows("host:gpu7").keys("↓↓→").shows("gpu1:gpu0,");
    assert_eq!(desk.simulator.contexts_created(), 0);
}

#[test]
fn a_tall_doctor_has_the_counters_of_every_gpu() {
    let mut desk = Desk::at("link-errors");
    let screen = desk.resize(200, 50).wait(3.0).keys("5").screen();
    let table = screen.lines().skip_while(|line| !line.contains("NVLink errors")).skip(1).take(8);
    let zeros: Vec<usize> = table.map(|row| row.matches(" 0 ").count()).collect();
    assert!(zeros[3] + 1 == zeros[0] && zeros[4] == zeros[0], "{screen}");
}

#[test]
fn a_comparison_over_a_faulty_link_says_so_and_one_beside_it_does_not() {
    let mut desk = Desk::at("slow-link");
    desk.wait(5.0).keys("kkkjjv").wait(8.0).shows("gpu2 → ").shows("runs at Gen2 x16");
    desk.shows("Not typical").keys("↓").wait(8.0).shows("times as fast").lacks("Not typical");
}

#[test]
fn the_links_and_the_comparison_stay_within_the_output_targets() {
    let mut loaded = Desk::every_second("hgx-h100");
    let rates = ["2", "vr"].map(|keys| loaded.resize(160, 48).keys(keys).wait(5.0).output_rate(20));
    assert!(rates.iter().all(|rate| *rate <= 4000), "{rates:?} B/s");
    let mut idle = Desk::every_second("base = 'hgx-h100'\nbackground = false");
    let rate = idle.resize(160, 48).keys("2").wait(70.0).output_rate(20);
    assert!(rate <= 200, "{rate} B/s");
}

#[test]
fn quick_has_a_row_for_each_gpu() {
    let mut desk = Desk::at("slow-link");
    desk.keys("4").shows("How long does a small copy").keys("\n").wait(30.0);
    assert!(row_with(&mut desk, "▸gpu2 ").contains("slow"));
    assert!(row_with(&mut desk, "gpu7 ").contains("normal"));
}

#[test]
fn a_wide_doctor_compares_the_gpus_and_the_arrows_choose_one() {
    let mut desk = Desk::at("links-down");
    assert!(row_with(desk.resize(120, 35).keys("5"), "✗ nvlink-down").contains("14/18"));
    desk.click_on("gpu6 ").keys("→").shows("The driver on gpu7");
}

#[test]
fn the_lab_stars_a_result_that_is_normal_only_by_the_tolerance() {
    let machine = "base = 'hgx-h100'\nbackground = false\n[gpu]\ncount = 2
[[fault]]\nkind = 'slow-peer'\ngpus = [0, 1]\nrate = '320GB/s'";
    let mut desk = Desk::at(machine);
    desk.resize(120, 35).keys("4↓\n").wait(10.0).shows("normal*").shows("* within 10% below");
}
