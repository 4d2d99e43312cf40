//! `stat`, `summary`, `doctor` and `bench` on several hosts, live and replayed.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::dashboard::watch;
use super::via::{Hosts, alarms_in};
use crate::cli::Home;
use crate::diagnosis::fault;
use crate::simulation::{assert_near, based, quiet};

fn lines_of(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect("JSON")).collect()
}

#[test]
fn stat_has_each_hosts_usual_line_and_one_for_a_host_that_is_down() {
    let hosts = Hosts::new().with("a b", &quiet("h100-nvl", ""));
    let line = "--hosts a,gone,b --gpus 1 --load host:gpu1,rate=9GB/s stat --count 1";
    let lines = lines_of(&hosts.text(&format!("{line} --format json"), 1));
    let standings: Vec<String> = lines
        .iter()
        .map(|line| format!("{} {}", line["host"]["address"], line["host"]["status"]))
        .collect();
    assert_eq!(standings, [r#""a" "ok""#, r#""gone" "unreachable""#, r#""b" "ok""#]);
    assert_eq!(lines[0]["gpus"].as_array().unwrap().len(), 1);
    assert_near(lines[2]["loads"][0]["payload_bytes_per_s"].as_f64().unwrap(), 9e9, 0.5);
    assert!(lines[1]["host"]["error"].is_string() && lines[1]["simulated"] == true);

    let table = hosts.text(&format!("{line} --format csv"), 1);
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let header: Vec<String> = reader.headers().unwrap().iter().map(String::from).collect();
    assert_eq!(header[header.len() - 3..], ["host_address", "host_status", "host_error"]);
    assert_eq!(reader.records().flatten().count(), 3);
}

#[test]
fn a_host_that_is_lost_is_tried_again_and_its_loads_are_not() {
    let hosts = Hosts::new().with("a", &quiet("h100-vm", ""));
    let mut command = hosts
        .0
        .command("--demo=m.toml --hosts a --interval 100ms --load host:gpu0 stat --format json");
    let mut viewer = command.arg(hosts.via()).stdout(Stdio::piped()).spawn().unwrap();
    let printed = BufReader::new(viewer.stdout.take().unwrap()).lines();
    let mut lines = printed.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert_eq!(lines.next().unwrap()["loads"][0]["state"], "running");
    kill_process(Pid::from_raw(hosts.agent_pid("a").unwrap()).unwrap(), Signal::KILL).unwrap();
    let lost = lines.find(|line| line["host"]["status"] != "ok").unwrap();
    assert_eq!([&lost["host"]["status"], &lost["host"]["error_kind"]], ["stale", "lost"]);
    let back = lines.find(|line| line["host"]["status"] == "ok").unwrap();
    assert_eq!(back["loads"].as_array().unwrap().len(), 0);
    assert!(back["interval_s"].as_f64().unwrap() < 1.0, "the gap is in no rate: {back}");
    drop(lines);
    assert!(viewer.wait().unwrap().success());
}

#[test]
fn stat_fails_if_it_is_stopped_while_a_lost_host_is_being_tried_again() {
    let hosts = Hosts::new().with("a", &quiet("h100-vm", ""));
    let mut pty = watch(&hosts, &["--hosts=a", "stat"]);
    pty.shows("SIMULATED");
    let hosts = hosts.with_script("a", "touch retried; exec cat >/dev/null");
    kill_process(Pid::from_raw(hosts.agent_pid("a").unwrap()).unwrap(), Signal::KILL).unwrap();
    pty.until("the retry", |_| hosts.0.path().join("a/retried").exists());
    pty.signal(Signal::INT).exits_with(1);
}

#[test]
fn loads_obey_each_hosts_own_busy_rule_and_config_file() {
    let busy = quiet("h100-vm", "[[job]]\nmemory = '9GiB'\nstays = true");
    let mut hosts = Hosts::new().with("free locked", &quiet("h100-vm", "")).with("busy", &busy);
    hosts.0 = hosts.0.with("locked/gpulinktop/config.toml", "read-only = true");
    let hosts = hosts.with_script("locked", "export XDG_CONFIG_HOME=$PWD");
    let report = hosts.json("--hosts free,busy,locked bench --load host:gpu0", 1);
    let [free, busy, locked] = [0, 1, 2].map(|host| &report["hosts"][host]);
    assert_eq!(free["status"], "ok");
    assert!(busy["remedy"].as_str().unwrap().contains("--allow-busy"), "{busy}");
    assert!(locked["error"].as_str().unwrap().contains("read-only"), "{locked}");
    hosts.text("--hosts free,busy bench --load host:gpu0 --allow-busy", 0);
}

#[test]
fn bench_names_the_slower_host_and_its_saved_results_serve_as_a_baseline() {
    let slow = quiet("h100-nvl", "[host]\ncopy-in = '38GB/s'");
    let hosts = Hosts::new().with("a b d", &quiet("h100-nvl", "")).with("c", &slow);
    let bench = "--hosts a,b,c,d bench --load host:gpu0";
    let report = hosts.json(&format!("{bench} --save all.json"), 0);
    assert!(alarms_in(&report).contains(&"slower-copy on c".to_owned()), "{report}");
    assert_eq!(hosts.0.json("compare all.json", 0)["findings"], report["findings"]);
    assert_eq!(hosts.text(&format!("{bench} --format csv"), 0).lines().count(), 1 + 4);

    let hosts = hosts.with("a", &slow);
    let later = hosts.json(&format!("{bench} --baseline all.json"), 1);
    assert_eq!(alarms_in(&later)[0], "below-baseline on a");
    hosts.0.refuses("--demo=h100-nvl bench --baseline all.json", 2, "several hosts");
}

#[test]
fn a_cluster_is_recorded_and_replays_to_the_same_findings() {
    let bad = based("h100-nvl", &fault("slow-link", "gpus = [1]; link = 'gen3 x16'"));
    let hosts = Hosts::new().with("a c", &based("h100-nvl", "")).with("b", &bad);
    let live = hosts.json("--hosts a,b,c,gone doctor --record run", 1);
    assert_eq!(alarms_in(&live), ["pcie-link-slow on b", "host-unchecked on gone"]);
    let home = &hosts.0;
    let replayed = home.json("--replay run doctor", 1);
    assert_eq!(alarms_in(&replayed), alarms_in(&live));
    for field in ["error", "error_kind", "remedy"] {
        assert_eq!(replayed["hosts"][3][field], live["hosts"][3][field]);
    }
    let redacted = home.text("--replay run --redact doctor --format json", 1);
    assert!(live["hosts"][3]["error"].to_string().contains("gone") && !redacted.contains("gone"));
    assert_eq!(alarms_in(&home.json("--replay run --hosts a,c doctor", 0)), [""; 0]);
    assert_eq!(home.json("--replay run/b doctor", 1)["findings"][0]["id"], "pcie-link-slow");
    let summary = home.json("--replay run --hosts a,b summary", 0);
    assert!(summary["hosts"][1]["gpus"][0]["pcie"]["rx_bytes"].as_u64() > Some(0), "{summary}");
    assert_eq!(
        lines_of(&home.text("--replay run --hosts a,b stat --count 2 --format json", 0)).len(),
        4
    );
    home.refuses("--demo --record run stat", 2, "recording of a cluster");
    home.refuses("--replay run bench", 2, "holds no such results");
    home.refuses("--replay run summary --from 1h", 2, "lies after --from");
}

#[test]
fn a_replayed_stat_goes_by_time_and_not_by_host() {
    let hosts = Hosts::new().with("a b c", &based("h100-vm", ""));
    hosts.text("--hosts a,b,c --interval 100ms --record run stat --count 20", 0);
    let lines = lines_of(&hosts.0.text("--replay run stat --format json", 0));
    let times: Vec<&str> = lines.iter().map(|line| line["time"].as_str().unwrap()).collect();
    assert!(times.len() >= 60 && times.is_sorted(), "{times:?}");
}

#[test]
fn redaction_leaves_no_address_in_a_report_or_a_recording() {
    let hosts = Hosts::new().with("secret1", &based("h100-vm", "[host]\nname = 'secret1'"));
    let hosts = hosts.with_script("secret2", "echo 'cannot resolve secret2' >&2; exit 255");
    let report = hosts
        .text("--hosts secret[1-2] --redact --record run summary --for 300ms --format json", 1);
    assert!(report.contains("redacted-2") && !report.contains("secret"), "{report}");
    let replayed = hosts.0.text("--replay run stat --format json", 1);
    assert!(replayed.contains("redacted-1") && !replayed.contains("secret"), "{replayed}");
    hosts.0.refuses("--demo --hosts secret2 --redact --record run stat", 2, "use a new folder");
}

#[test]
fn the_demo_cluster_has_one_bad_link_and_every_field_is_documented() {
    let report = Home::new().json("--demo=cluster doctor", 1);
    assert_eq!(alarms_in(&report), ["pcie-link-slow on n11"]);
    assert_eq!(
        (&report["simulated"], report["hosts"].as_array().unwrap().len()),
        (&true.into(), 16)
    );
    let manual = include_str!("../../../docs/formats.md");
    for object in [&report, &report["findings"][0], &report["hosts"][0]] {
        for key in object.as_object().unwrap().keys() {
            assert!(manual.contains(&format!("`{key}")), "{key} is not in docs/formats.md");
        }
    }
}

#[test]
fn a_host_that_was_lost_while_recorded_does_not_pass_in_the_replay() {
    let hosts = Hosts::new().with("a b", &quiet("h100-vm", ""));
    let line = "--demo=m.toml --hosts a,b --interval 100ms --record run stat --format json";
    let mut viewer = hosts.0.command(line).arg(hosts.via()).stdout(Stdio::piped()).spawn().unwrap();
    let printed = BufReader::new(viewer.stdout.take().unwrap()).lines();
    let mut lines = printed.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert!(lines.by_ref().filter(|line| line["host"]["address"] == "b").nth(3).is_some());
    let hosts = hosts.with_script("b", "exit 255");
    kill_process(Pid::from_raw(hosts.agent_pid("b").unwrap()).unwrap(), Signal::KILL).unwrap();
    assert!(lines.any(|line| line["host"]["error_kind"] == "lost"));
    drop(lines);
    viewer.wait().unwrap();
    assert_eq!(alarms_in(&hosts.0.json("--replay run doctor", 1)), ["host-unchecked on b"]);
    assert_eq!(hosts.0.json("--replay run summary", 1)["hosts"][1]["error_kind"], "lost");
    hosts.0.json("--replay run --hosts b summary", 0);
    let replayed = lines_of(&hosts.0.text("--replay run stat --format json", 1));
    let lost = replayed.iter().rfind(|line| line["host"]["address"] == "b").unwrap();
    assert_eq!((&lost["host"]["error_kind"], &lost["simulated"]), (&"lost".into(), &true.into()));
}

#[test]
fn a_finding_that_is_ignored_is_named_and_does_not_return_under_another_id() {
    let bad = based("h100-nvl", &fault("slow-link", "gpus = [0, 1]; link = 'gen3 x16'"));
    let hosts = Hosts::new().with("a b c", &based("h100-nvl", "")).with("d", &bad);
    let report = hosts.json("--hosts a,b,c,d doctor --ignore pcie-link-slow", 0);
    assert_eq!(report["ignored"][0]["id"], "pcie-link-slow");
    assert!(
        report["sentence"].as_str().unwrap().contains("4 hosts, apart from 1 ignored"),
        "{report}"
    );
    let line = hosts.text("--hosts a,d doctor --ignore pcie-link-slow --format line", 0);
    assert!(
        line.starts_with("OK: no fault or warning on 2 hosts, apart from 1 ignored."),
        "{line}"
    );
}
