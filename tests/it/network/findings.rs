//! What the doctor says of ports, and what it must not say.

use gpulinktop::doctor::Severity::{Fault, Note, Warning};
use gpulinktop::doctor::{Cause, Report};

use crate::diagnosis::{Look, PASSIVE, alarms, examine, expect, expect_calm, fault};
use crate::simulation::{Simulation, based, quiet};

const RAILS: &str = "[[port]]\nkind = 'infiniband'\nbeside-each-gpu = true\n";
const ETHERNET: &str = "[[port]]\nkind = 'ethernet'\n";

fn with_fault(kind: &str, details: &str, seconds: f64) -> Report {
    examine(&quiet("hgx-h100", &fault(kind, details)), Look::Watch(seconds))
}

fn job(gpus: &str, network: &str) -> String {
    format!("[[job]]\ngpus = {gpus}\nmemory = '20GiB'\nnetwork = [{network}]\n")
}

const ALL_GPUS: &str = "[0, 1, 2, 3, 4, 5, 6, 7]";

#[test]
fn a_port_that_goes_down_while_watched_is_a_fault_and_is_remembered() {
    let down = with_fault("port-down", "ports = ['mlx5_3']; after = '1s'", 2.0);
    let finding = expect(&down, "port-down", Fault, &[], &["mlx5_3", "GPU", "while watched"]);
    assert_eq!(finding.ports[0].to_string(), "mlx5_3");
    let back = with_fault("port-down", "ports = ['mlx5_3']; after = '1s'; until = '7s'", 14.0);
    assert!(!expect(&back, "port-down", Fault, &[], &["mlx5_3"]).ongoing);
}

#[test]
fn a_port_that_was_down_from_the_start_is_only_a_warning() {
    let down = with_fault("port-down", "ports = ['mlx5_3']", 2.0);
    expect(&down, "port-down", Warning, &[], &["ports like it are active"]);
    let unmanaged = with_fault("port-no-manager", "", 2.0);
    expect(&unmanaged, "port-down", Warning, &[], &["subnet manager"]);
}

#[test]
fn a_port_that_drops_between_readings_is_flapping() {
    let report = with_fault("port-flaps", "ports = ['mlx5_5']; every = '3s'", 12.0);
    expect(&report, "port-flapping", Fault, &[], &["mlx5_5", "link drops"]);
}

#[test]
fn a_port_is_slow_only_beside_its_like_or_its_own_past() {
    let one = with_fault("port-slow", "ports = ['mlx5_6']; gigabits = 200", 2.0);
    expect(&one, "port-slow", Fault, &[], &["200 Gb/s instead of 400 Gb/s", "7 ports"]);
    assert!(alarms(&with_fault("port-slow", "gigabits = 200", 2.0)).is_empty());
    let later = with_fault("port-slow", "gigabits = 200; after = '1s'", 6.0);
    expect(&later, "port-slow", Fault, &[], &["earlier in this watch"]);
}

#[test]
fn errors_are_an_alarm_only_above_the_limit_for_their_kind() {
    let errors = |kind: &str, every: &str| {
        let details = format!("ports = ['mlx5_1']; error = '{kind}'; every = '{every}'");
        with_fault("port-errors", &details, 22.0)
    };
    expect(&errors("symbols", "50ms"), "port-errors", Fault, &[], &["mlx5_1", "symbol errors"]);
    expect(&errors("discards", "1ms"), "port-errors", Warning, &[], &["congestion"]);
    assert!(alarms(&errors("symbols", "5s")).is_empty());
    assert!(alarms(&errors("discards", "100ms")).is_empty());
}

#[test]
fn a_card_on_a_narrow_link_is_named_beside_its_like() {
    let report = with_fault("port-narrow", "ports = ['mlx5_4']; link = 'gen5 x8'", 2.0);
    expect(&report, "port-pcie-slow", Fault, &[], &["mlx5_4", "Gen5 x8", "7 like ports"]);
}

#[test]
fn one_port_that_carries_everything_is_a_warning() {
    let one_rail = "{ ports = ['mlx5_0'], in = '30GB/s', out = '30GB/s' }";
    let report = examine(&quiet("hgx-h100", &job(ALL_GPUS, one_rail)), PASSIVE);
    let finding = expect(&report, "ports-uneven", Warning, &[], &["mlx5_0 carries", "NCCL_IB_HCA"]);
    assert_eq!((finding.ports.len(), finding.cause), (7, Cause::Suspected));
    expect_calm(&quiet("hgx-h100", &job("[0]", one_rail)), PASSIVE);
    let checkpoint = "{ ports = ['mlx5_0'], out = '30GB/s' }";
    expect_calm(&quiet("hgx-h100", &job(ALL_GPUS, checkpoint)), PASSIVE);
}

#[test]
fn a_job_over_tcp_is_named_only_while_rdma_could_serve_it() {
    let report = examine(&based("tcp-fallback", ""), PASSIVE);
    expect(&report, "tcp-fallback", Warning, &[], &["eth0", "NET/Socket"]);
    let exchange = "{ ports = ['eth0'], in = '2GB/s', out = '2GB/s' }";
    for (ports, network) in [
        (ETHERNET.to_owned(), exchange.to_owned()),
        (format!("{RAILS}{ETHERNET}"), "{ ports = ['eth0'], in = '2GB/s' }".to_owned()),
        (format!("{RAILS}{ETHERNET}"), format!("{exchange}, {{ in = '9GB/s', out = '9GB/s' }}")),
    ] {
        expect_calm(&quiet("hgx-h100", &(ports + &job(ALL_GPUS, &network))), PASSIVE);
    }
}

#[test]
fn sockets_over_infiniband_are_tcp_too() {
    let ports = format!("{RAILS}[[port]]\nkind = 'ipoib'\non = 'mlx5_0'\n");
    let sockets = job("[0]", "{ ports = ['ib0'], in = '2GB/s', out = '2GB/s' }");
    let report = examine(&quiet("hgx-h100", &(ports + &sockets)), PASSIVE);
    expect(&report, "tcp-fallback", Warning, &[], &["ib0"]);
}

#[test]
fn uncabled_ports_and_storage_ports_are_no_alarm() {
    let others = "[[port]]\nkind = 'infiniband'\ncount = 2\ncabled = false\n\
                  [[port]]\nkind = 'infiniband'\ngigabits = 200\nboard = 'SIM_0000000400'\n\
                  [[port]]\nkind = 'roce'\ngigabits = 100\n";
    let rails: Vec<String> = (0..8).map(|rail| format!("'mlx5_{rail}'")).collect();
    let exchange = format!("{{ ports = [{}], in = '30GB/s', out = '30GB/s' }}", rails.join(", "));
    let machine = quiet("hgx-h100", &format!("{RAILS}{others}{}", job(ALL_GPUS, &exchange)));
    let report = expect_calm(&machine, PASSIVE);
    assert!(report.findings.iter().all(|finding| finding.ports.is_empty()), "{report:#?}");
}

#[test]
fn a_stuck_counter_is_a_note_and_no_idle_port() {
    let stuck = format!("{RAILS}counters = 'stuck'\n{ETHERNET}");
    let over_tcp = job(ALL_GPUS, "{ ports = ['eth0'], in = '2GB/s', out = '2GB/s' }");
    let report = expect_calm(&quiet("hgx-h100", &(stuck + &over_tcp)), PASSIVE);
    expect(&report, "port-uncounted", Note, &[], &["32 bits"]);
}

#[test]
fn expected_nics_count_active_rdma_ports() {
    let hold = |machine: &str| {
        let mut simulation = Simulation::new(machine);
        simulation.wait(1.0);
        let mut report = Report::default();
        report.hold_to("nics=8".parse().unwrap(), Some(simulation.model()));
        report
    };
    assert!(hold(&quiet("hgx-h100", "")).findings.is_empty());
    let short = hold(&based("lost-rail", ""));
    expect(&short, "expected-nics", Fault, &[], &["7 active RDMA ports", "Not active: mlx5_3"]);
    expect(&hold(&quiet("h100-vm", "")), "expected-nics", Fault, &[], &["lists no port"]);
}

#[test]
fn a_job_that_stays_on_its_host_may_idle_its_ports_beside_one_that_does_not() {
    let neighbour = "[[job]]\ngpus = [6, 7]\ncommand = 'python eval.py'\nutilization = 90";
    let mut simulation =
        crate::simulation::Simulation::new(&crate::simulation::based("hgx-h100", neighbour));
    simulation.wait(8.0);
    let report = simulation.session.report();
    assert!(report.checked.contains(&"like ports share the traffic"), "{report:#?}");
    assert_eq!(report.first_alarm(), None);
}
