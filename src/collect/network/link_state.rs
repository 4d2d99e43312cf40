//! Reads whether a port is up, and how fast it runs.

use super::counter::PortFiles;
use crate::sample::{Missing, PortKind, PortName, PortSpeed, PortState, Reading};
use crate::units::whole;

pub const INTERFACES: &str = "/sys/class/net";
const FASTEST_MEGABITS: u32 = 100_000_000;

pub fn read_state(files: &mut PortFiles, kind: PortKind) -> Reading<PortState> {
    if kind.is_rdma() {
        rdma_state(&files.read("state")?)
    } else {
        Ok(interface_state(&files.read("operstate")?))
    }
}

/// Reads a line such as `4: ACTIVE`.
fn rdma_state(text: &str) -> Reading<PortState> {
    match text.split(':').next().map(str::trim) {
        Some("1") => Ok(PortState::Down),
        Some("2" | "3") => Ok(PortState::Initializing),
        Some("4" | "5") => Ok(PortState::Active),
        _ => Err(Missing::Failed),
    }
}

/// An interface whose driver does not track a carrier calls itself `unknown` while it works.
pub fn interface_state(text: &str) -> PortState {
    if matches!(text.trim(), "up" | "unknown") { PortState::Active } else { PortState::Down }
}

/// This is only for an active port. Any other gives a placeholder, or refuses the read.
pub fn read_speed(files: &mut PortFiles, name: &PortName, kind: PortKind) -> Reading<PortSpeed> {
    if !kind.is_rdma() {
        interface_speed(&files.read("speed").map_err(|_| Missing::Unsupported)?)
    } else if name.device.contains("_bond_") {
        bond_speed(files)
    } else {
        rdma_speed(&files.read("rate")?, kind)
    }
}

/// A bond's own `rate` is that of one member.
fn bond_speed(files: &mut PortFiles) -> Reading<PortSpeed> {
    let interface = files.read("gid_attrs/ndevs/0")?;
    let speed = files.host.read(&format!("{INTERFACES}/{}/speed", interface.trim()));
    interface_speed(&speed.ok_or(Missing::Unsupported)?)
}

/// A virtual card gives -1, which old kernels print as 4294967295.
fn interface_speed(megabits: &str) -> Reading<PortSpeed> {
    plausible_speed(megabits.trim().parse().unwrap_or(0)).ok_or(Missing::Unsupported)
}

fn plausible_speed(megabits: u32) -> Option<PortSpeed> {
    (1..=FASTEST_MEGABITS).contains(&megabits).then(|| PortSpeed::nominal(megabits))
}

/// Reads a line such as `400 Gb/sec (4X NDR)`.
fn rdma_speed(text: &str, kind: PortKind) -> Reading<PortSpeed> {
    let (gigabits, lanes) = text.split_once("Gb/sec").ok_or(Missing::Failed)?;
    let gigabits: f64 = gigabits.trim().parse().map_err(|_| Missing::Failed)?;
    let speed = plausible_speed(whole(gigabits * 1000.0)).ok_or(Missing::Failed)?;
    // RoCE borrows InfiniBand's names, but its figures are Ethernet's, which leave the coding out.
    let coding = if kind == PortKind::Infiniband { share_left_by_coding(lanes) } else { 1.0 };
    Ok(PortSpeed { ceiling: speed.ceiling * coding, ..speed })
}

/// Old kernels give SDR no name. From FDR10 on, except for FDR itself, the figure is that of the data.
fn share_left_by_coding(lanes: &str) -> f64 {
    const FDR_SIGNALLING_OVER_FIGURE: f64 = 14.0625 / 14.0;
    match lanes.trim().trim_matches(['(', ')']).split_whitespace().nth(1) {
        None | Some("SDR" | "DDR" | "QDR") => 8.0 / 10.0,
        Some("FDR") => FDR_SIGNALLING_OVER_FIGURE * 64.0 / 66.0,
        Some(_) => 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ceiling(text: &str, kind: PortKind) -> Reading<String> {
        rdma_speed(text, kind).map(|speed| format!("{speed} is {}", speed.ceiling.figure()))
    }

    #[test]
    fn a_ceiling_leaves_out_the_line_coding_of_old_infiniband() {
        for (text, expected) in [
            ("400 Gb/sec (4X NDR)\n", "400 Gb/s is 50.0"),
            ("56 Gb/sec (4X FDR)", "56 Gb/s is 6.8"),
            ("40 Gb/sec (4X FDR10)", "40 Gb/s is 5.0"),
            ("40 Gb/sec (4X QDR)", "40 Gb/s is 4.0"),
            ("10 Gb/sec (4X)", "10 Gb/s is 1.0"),
            ("2.5 Gb/sec (1X SDR)", "2.5 Gb/s is 0.2"),
        ] {
            assert_eq!(ceiling(text, PortKind::Infiniband).as_deref(), Ok(expected));
        }
        assert_eq!(ceiling("40 Gb/sec (4X QDR)", PortKind::Roce).as_deref(), Ok("40 Gb/s is 5.0"));
    }

    #[test]
    fn placeholders_and_nonsense_are_no_speed() {
        for text in ["-1\n", "0", "4294967295", ""] {
            assert_eq!(interface_speed(text), Err(Missing::Unsupported));
        }
        for text in ["0 Gb/sec", "NaN Gb/sec (4X)", "1e99 Gb/sec", "fast"] {
            assert_eq!(ceiling(text, PortKind::Roce), Err(Missing::Failed));
        }
    }
}
