//! Whole-screen snapshots. After a deliberate change, run with `INSTA_UPDATE=always` and read the diff.

use gpulinktop::terminal::encode;
use gpulinktop::ui::{Depth, Glyphs, ScreenBuffer, Theme};
use insta::assert_snapshot;

use super::desk::{Desk, Setup};

#[test]
fn traffic() {
    let mut desk = Desk::at("hgx-h100");
    assert_snapshot!("traffic", desk.wait(20.0).keys("lgpu0:gpu1\n").wait(10.0).screen());
    assert_snapshot!("traffic_large", desk.resize(200, 50).screen());
    assert_snapshot!("editor", desk.resize(80, 24).keys("l↓").screen());
    assert_snapshot!("help", desk.keys("\x1b?").screen());
}

#[test]
fn links() {
    assert_snapshot!("links", Desk::at("dgx1-v100").resize(120, 35).keys("2").screen());
}

#[test]
fn memory() {
    assert_snapshot!(
        "memory",
        Desk::at("memory-leak").resize(120, 35).keys("3").wait(25.0).screen()
    );
}

#[test]
fn lab() {
    let mut desk = Desk::at("h100-nvl");
    assert_snapshot!("lab_bars", desk.keys("4\n").wait(8.0).screen());
    assert_snapshot!("lab_heat_maps", desk.keys("↓\n").wait(5.0).screen());
    assert_snapshot!("lab_curves", desk.resize(120, 35).keys("↓↓\n").wait(15.0).screen());
}

#[test]
fn doctor() {
    assert_snapshot!("doctor", Desk::at("slow-link").keys("5").wait(15.0).screen());
}

#[test]
fn nvlink_against_pcie() {
    assert_snapshot!("versus", Desk::at("hgx-h100").keys("v").wait(8.0).screen());
}

#[test]
fn in_ascii() {
    let theme = Theme { depth: Depth::None, glyphs: Glyphs::Ascii };
    let mut desk = Desk::with("h100-vm", Setup { theme, ..Setup::default() });
    assert_snapshot!("ascii", desk.keys("c").wait(10.0).screen());
}

#[test]
fn in_colour() {
    let mut desk = Desk::at("h100-nvl");
    let (cells, mut output) = (desk.keys("c").wait(5.0).cells(), String::new());
    encode(&ScreenBuffer::blank(cells.size()), &cells, &mut output);
    let readable = output.replace('\x1b', "␛");
    assert_snapshot!("colour", readable);
}
