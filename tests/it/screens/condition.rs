//! What the screens say of a GPU that is slowed, trained down or silent.

use gpulinktop::export::{Format, Heading, Identities, write_doctor, write_topo};
use gpulinktop::sample::GpuId;

use super::desk::Desk;
use crate::diagnosis::fault;
use crate::exports::{parsed, stat, text};
use crate::simulation::{Simulation, based, quiet};

#[test]
fn the_power_cap_is_shown_with_the_clock_and_is_no_warning() {
    let mut desk = Desk::at(&based("h100-vm", &fault("power-cap", "")));
    desk.wait(4.0).shows("/1980 MHz").shows("power cap").lacks("!");
}

#[test]
fn a_link_that_has_trained_down_is_shown_as_it_is_with_a_full_meter() {
    let machine = quiet("h100-nvl", &fault("slow-link", "gpus = [0]; link = 'gen2 x16'"));
    let mut desk = Desk::at(&machine);
    let screen = desk.keys("c").wait(4.0).resize(200, 50).screen();
    let row = screen.lines().find(|line| line.contains("2x16!")).expect(&screen);
    assert!(row.contains("6.8 ■■■■■■"), "{row}");

    let mut simulation = Simulation::new(&machine);
    simulation.load("host:gpu0");
    simulation.wait(2.0);
    let (model, report) =
        (simulation.model(), simulation.session.findings.report(simulation.model()));
    assert!(
        text(|out| write_topo(out, Format::Table, &Heading::of(model), model, true))
            .contains("Gen2 x16 !")
    );
    let ticket = text(|out| {
        write_doctor(
            out,
            Format::Markdown,
            &Heading::of(model),
            Some(model),
            &report,
            Identities::Hidden,
        )
    });
    assert!(ticket.contains("runs below its best, Gen5 x16"), "{ticket}");
    // The fields that were released go on giving the best that the link can do.
    let pcie = &parsed(&stat(Format::Json, model))["gpus"][0]["pcie"];
    assert_eq!(pcie["ceiling_bytes_per_s"], 63_015_384_615_u64);
    assert_eq!((&pcie["under_load"]["generation"], &pcie["degraded"]), (&2.into(), &true.into()));
    assert!(!model.gpu(GpuId(1)).unwrap().has_degraded_link());
}

#[test]
fn a_stale_gpu_is_never_said_to_have_no_nvlink() {
    for after in ["0s", "1s"] {
        let stuck = fault("stuck-calls", &format!("gpus = [0]; after = '{after}'"));
        let mut desk = Desk::at(&quiet("h100-nvl", &stuck));
        desk.wait(4.0).resize(200, 50).shows("stale");
        for keys in ["1", "2", "1v"] {
            let screen = desk.keys(keys).screen().to_lowercase();
            assert!(!screen.contains("no nvlink"), "{screen}");
        }
        let topo = text(|out| {
            write_topo(out, Format::Table, &Heading::of(desk.model()), desk.model(), true)
        });
        assert!(!format!("{topo}{}", stat(Format::Table, desk.model())).contains("no NVLink"));
    }
}

#[test]
fn a_fault_that_has_ended_stays_on_the_doctors_tab() {
    let flap = fault("links-down", "gpus = [1]; after = '1s'; until = '4s'");
    Desk::at(&quiet("hgx-h100", &flap)).wait(6.0).keys("5").shows("nvlink-down").shows("Ended");
}
