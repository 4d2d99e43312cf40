//! The doctor's Markdown, as the vendor who receives it would read it.

use std::sync::Arc;

use gpulinktop::bench::Job;
use gpulinktop::doctor;
use gpulinktop::export::{Format, Heading, Identities, write_doctor};
use gpulinktop::model::Model;
use gpulinktop::sample::{
    BusId, Failure, FailureKind, GpuFrame, GpuId, GpuStatus, Machine, Record,
};
use gpulinktop::session::Options;

use crate::cli::Home;
use crate::diagnosis::fault;
use crate::exports::text;
use crate::simulation::{Simulation, quiet};
use crate::standin::machine::Standin;
use crate::synthetic::{Synthetic, at, result};

fn ticket(model: &Model) -> String {
    let (heading, report) = (Heading::of(model), doctor::examine(model));
    text(|out| {
        write_doctor(out, Format::Markdown, &heading, Some(model), &report, Identities::Hidden)
    })
}

#[test]
fn the_ticket_is_one_page_with_the_gpu_beside_a_healthy_sibling() {
    let slow = fault("slow-link", "gpus = [5]; link = 'gen4 x16'");
    let mut simulation = Simulation::new(&quiet("hgx-h100", &slow));
    simulation.wait(2.0);
    simulation.run(Job::Doctor, false).unwrap();
    let ticket = ticket(simulation.model());
    let (page, folded) = ticket.split_once("<details>").unwrap();
    assert!(page.lines().count() <= 50 && folded.lines().count() <= 150, "{ticket}");
    for part in [
        "GPU 0, a healthy sibling",
        "Gen4 x16 (can do Gen5 x16)",
        "`sudo lspci -vv -s 0000:",
        "Copies from the host",
    ] {
        assert!(page.contains(part), "{part} in {page}");
    }
    assert!(!ticket.contains("\\`") && !ticket.contains("hgx-h100"), "{ticket}");
}

#[test]
fn outside_text_never_becomes_code_or_joins_a_command() {
    let mut source = Synthetic::new(2, 0);
    let mut machine = Machine::clone(&source.model.machine);
    let address: BusId = serde_json::from_str(r#""1`; reboot #`""#).unwrap();
    Arc::make_mut(&mut machine.gpus[1]).bus_id = Some(address);
    Arc::make_mut(&mut machine.gpus[1]).name = Some("`reboot` <b>".into());
    source.model.apply(&Record::Machine(Arc::new(machine)));
    source.second(|frame| frame.gpus[1] = GpuFrame::silent(GpuId(1), GpuStatus::Lost, frame.at));
    let mut failed = result(at(1), "doctor", "host:gpu0");
    let message = "run `reboot` <b>".into();
    failed.flow.failure =
        Some(Failure { kind: FailureKind::Failed, message, ..Failure::refused("") });
    source.model.apply(&Record::Result(failed.into()));
    let ticket = ticket(&source.model);
    assert!(ticket.contains("copy-fails") && ticket.contains("`dmesg`"), "{ticket}");
    assert!(
        !ticket.contains("`reboot`") && !ticket.contains("<b>") && !ticket.contains("; reboot"),
        "{ticket}"
    );
}

#[test]
fn identities_are_read_only_when_asked_for_and_redaction_wins() {
    let home = Home::new();
    let doctor = "--demo=h100-vm doctor --for 400ms";
    let report = home.json(&format!("{doctor} --identify --record named"), 0);
    let gpu = &report["gpus"][0];
    let identities = [&report["host"]["name"], &gpu["serial"], &gpu["uuid"], &gpu["vbios_version"]]
        .map(|field| field.as_str().unwrap());
    let ticket = home.text("--replay named doctor --format markdown --identify", 0);
    assert!(identities.iter().all(|identity| ticket.contains(identity)), "{ticket}");
    for flags in ["", "--identify --redact"] {
        let ticket = home.text(&format!("--replay named doctor --format markdown {flags}"), 0);
        assert!(identities.iter().all(|identity| !ticket.contains(identity)), "{ticket}");
    }
    for flags in ["", "--identify --redact"] {
        home.text(&format!("{doctor} {flags} --record other --force"), 0);
        let replayed = home.json("--replay other doctor --identify", 0);
        assert!(replayed["gpus"][0]["serial"].is_null(), "{flags}: {replayed}");
    }
}

#[test]
fn the_redactor_takes_the_serial_number_out_of_a_machine() {
    let options = Options { identify: true, redact: true, ..Options::default() };
    let simulation = Simulation::with(&quiet("h100-vm", ""), &options);
    assert_eq!(simulation.gpu(0).info.serial.as_deref(), Some("redacted"));
}

#[test]
fn the_serial_number_and_the_vbios_come_through_the_real_adapter() {
    let [real, demo] = Standin::quiet("h100-vm", "").both().map(|mut command| {
        let output =
            command.args(["doctor", "--for=400ms", "--identify", "--format=json"]).output();
        serde_json::from_slice::<serde_json::Value>(&output.unwrap().stdout).unwrap()
    });
    for key in ["serial", "vbios_version"] {
        assert!(real["gpus"][0][key].is_string(), "{real}");
        assert_eq!(real["gpus"][0][key], demo["gpus"][0][key]);
    }
}
