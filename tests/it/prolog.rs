//! The Slurm prolog, with a stand-in for `scontrol` that writes down what it is asked.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::cli::Home;
use crate::diagnosis::fault;
use crate::side_by_side::side_by_side;
use crate::simulation::quiet;

const SCONTROL: &str = "#!/bin/sh\nprintf '%s\\n' \"$@\" >> asked\n";

struct PrologRun {
    status: Option<i32>,
    /// The arguments of `scontrol`, one to a line.
    asked: String,
    log: String,
}

/// `wrapper` is a script that stands in for gpulinktop, and may run the real one as `$REAL`.
fn run_prolog(machine: &str, settings: &str, wrapper: &str) -> PrologRun {
    let home = Home::new()
        .with("machine.toml", machine)
        .with("scontrol", SCONTROL)
        .with("gpulinktop", format!("#!/bin/sh\n{wrapper}\n"))
        .with("logger", "#!/bin/sh\n")
        // The folder comes first in the path, so that nothing reaches the real system log.
        .with("settings", format!("PATH=$PWD:$PATH\n{settings}\n"));
    for program in ["scontrol", "gpulinktop", "logger"] {
        fs::set_permissions(home.path().join(program), fs::Permissions::from_mode(0o755))
            .expect("it is ours");
    }
    let output =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/slurm/gpulinktop-prolog"))
            .current_dir(home.path())
            .env_clear()
            .env("SLURMD_NODENAME", "n07")
            .env("GPULINKTOP_PROLOG_SETTINGS", home.path().join("settings"))
            .env("REAL", env!("CARGO_BIN_EXE_gpulinktop"))
            .output()
            .expect("it runs");
    PrologRun {
        status: output.status.code(),
        asked: fs::read_to_string(home.path().join("asked")).unwrap_or_default(),
        log: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

const ON_THE_DEMO: &str = r#"exec "$REAL" --demo=machine.toml "$@""#;

#[track_caller]
fn assert_drained(run: &PrologRun, reason: &str) {
    let expected = format!("update\nNodeName=n07\nState=DRAIN\nReason={reason}");
    assert!(
        run.asked.starts_with(&expected) && run.asked.lines().count() == 4,
        "{}{}",
        run.asked,
        run.log
    );
    assert_eq!(run.status, Some(1));
}

#[track_caller]
fn assert_passed(run: &PrologRun) {
    assert_eq!((run.status, run.asked.as_str()), (Some(0), ""), "{}", run.log);
}

#[test]
fn a_fault_drains_the_node_with_its_reason() {
    let cases = [
        (
            quiet("h100-nvl", ""),
            "EXPECT='gpus=3, pcie=Gen5 x16'",
            "FAULT expected-gpus: The node has 2",
        ),
        (quiet("h100-nvl", &fault("no-device", "")), "EXPECT=gpus=2", "FAULT expected-gpus"),
        (
            quiet("h100-nvl", &fault("stuck-calls", "gpus = [1]")),
            "",
            "FAULT gpu-not-answering on GPU 1",
        ),
        (
            quiet("h100-nvl", &fault("power-limit", "gpus = [1]; watts = 200")),
            "OPTIONS=(--fail-on warning)",
            "WARNING power-limit-differs",
        ),
    ];
    side_by_side(cases, |(machine, settings, reason)| {
        assert_drained(&run_prolog(&machine, settings, ON_THE_DEMO), reason);
    });
}

#[test]
fn neither_a_users_job_nor_the_lack_of_gpus_drains_a_node() {
    let job =
        "[[job]]\ntraffic = [{ from = 'gpu0', to = 'gpu1', rate = '20GB/s', staged = true }]\n";
    let leftovers =
        fault("orphan-memory", "memory = '9GiB'") + &fault("xid", "code = 31; after = '1s'");
    let machines = [
        quiet("h100-nvl", &format!("{job}{leftovers}")),
        quiet("h100-nvl", &fault("no-device", "")),
    ];
    side_by_side(machines, |machine| {
        let run = run_prolog(&machine, "OPTIONS=(--fail-on warning)", ON_THE_DEMO);
        assert_passed(&run);
        assert_eq!(run.log, "");
    });
}

#[test]
fn a_mistake_in_the_set_up_is_logged_and_drains_nothing() {
    let cases = [
        ("EXPECT=gpus=eight", "status 2"),
        ("GPULINKTOP=./missing", "status 127"),
        ("GPULINKTOP=false", "status 1"),
        ("EXPECT=$NEVER_SET", "has a mistake"),
        ("OPTIONS=(--fail-on warning", "has a mistake"),
    ];
    side_by_side(cases, |(settings, cause)| {
        let run = run_prolog(&quiet("h100-vm", ""), settings, ON_THE_DEMO);
        assert_passed(&run);
        assert!(run.log.contains("not checked") && run.log.contains(cause), "{}", run.log);
    });
}

#[test]
fn a_doctor_that_hangs_drains_the_node_but_a_passing_stall_does_not() {
    let deaf = "trap '' TERM; exec sleep 600";
    assert_drained(&run_prolog("", "SECONDS_ALLOWED=0.2", deaf), "FAULT driver-not-answering");
    let stalls_once =
        "[ -e stalled ] && exit 0; touch stalled; echo 'FAULT gpu-not-answering on GPU 1'; exit 1";
    assert_passed(&run_prolog("", "", stalls_once));
}

#[test]
fn the_job_is_kept_off_the_node_even_if_scontrol_fails() {
    let run = run_prolog("", "SCONTROL=false", "echo 'FAULT gpu-lost on GPU 1'; exit 1");
    assert!(run.status == Some(1) && run.log.contains("did not record"), "{}", run.log);
}
