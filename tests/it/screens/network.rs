//! Network ports on screen.

use gpulinktop::record::RecordTarget;
use gpulinktop::session::Options;

use super::desk::{Desk, Setup};
use crate::simulation::quiet;

#[test]
fn a_lost_rail_is_on_the_first_screen_in_words() {
    let mut desk = Desk::at("lost-rail");
    desk.shows("mlx5_6").shows("200 Gb/s").shows("8 InfiniBand");
    insta::assert_snapshot!(desk.screen());
}

#[test]
fn the_network_takes_no_room_until_it_has_something_to_show() {
    Desk::at("h100-vm").resize(120, 35).lacks("eth0").lacks("Network");
    let download = "[[job]]\nnetwork = [{ ports = ['eth0'], in = '1.5GB/s' }]";
    Desk::at(&quiet("h100-vm", download)).shows("eth0").shows("1.5");
}

#[test]
fn links_has_a_row_for_each_port() {
    let mut desk = Desk::at("lost-rail");
    desk.resize(200, 50).keys("2").shows("mlx5_0").shows("mlx5_7").shows("eth0").shows("down");
}

#[test]
fn the_overview_of_a_recording_charts_the_network() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.glt");
    let options = Options { record: Some(RecordTarget::at(&path)), ..Options::default() };
    let mut desk = Desk::with("tcp-fallback", Setup { options, ..Setup::default() });
    desk.wait(10.0).close_and_replay(&path).resize(200, 50).wait(1.0);
    desk.shows("network GB/s, all ports together");
}
