//! `compare` on saved reports, those of the first release among them.

use serde_json::Value;

use super::via::{Hosts, alarms_in};
use crate::cli::Home;
use crate::simulation::quiet;

const RELEASED_BASELINE: &str = include_str!("../../fixtures/h100-v1.baseline.json");

fn released_at(share: f64) -> String {
    let mut baseline: Value = serde_json::from_str(RELEASED_BASELINE).expect("JSON");
    for result in baseline["results"].as_array_mut().expect("a list") {
        if let Some(rate) = result["payload_bytes_per_s"].as_f64() {
            result["payload_bytes_per_s"] = (rate * share).into();
        }
    }
    baseline.to_string()
}

#[test]
fn released_baselines_go_by_their_file_names_and_the_slow_one_is_named() {
    let from_windows = format!("\u{feff}{}", RELEASED_BASELINE.replace('\n', "\r\n"));
    let home = Home::new()
        .with("n1.json", from_windows)
        .with("n2.json", released_at(0.96))
        .with("n3.json", released_at(0.6));
    let mut alarms = alarms_in(&home.json("compare n1.json n2.json n3.json", 0));
    alarms.dedup();
    assert_eq!(alarms, ["slower-copy on n3"]);
    home.text("compare n1.json n2.json n3.json --fail-on warning", 1);
    assert!(
        home.text("compare n1.json n2.json", 0).contains("No hardware cause was seen on 2 hosts")
    );
}

#[test]
fn reports_of_different_kinds_from_one_host_count_as_one_host() {
    let mut home = Home::new();
    for (name, slot) in [("a", "gen5"), ("b", "gen5"), ("c", "gen4")] {
        home = home.with(
            "m.toml",
            quiet("h100-nvl", &format!("[host]\nname = '{name}'\n[pcie]\nslot = '{slot} x16'")),
        );
        for (kind, command) in
            [("doctor", "doctor --for 400ms"), ("summary", "summary --for 200ms")]
        {
            let report = home.text(&format!("--demo=m.toml {command} --format json"), 0);
            home = home.with(&format!("{kind}-{name}.json"), report);
        }
    }
    let files =
        "doctor-a.json doctor-b.json doctor-c.json summary-a.json summary-b.json summary-c.json";
    let report = home.json(&format!("compare {files}"), 0);
    assert_eq!(alarms_in(&report), ["slower-pcie on c"]);
    assert_eq!(report["host"]["name"], "a,b,c");
}

#[test]
fn a_host_that_is_missing_from_reports_of_two_kinds_keeps_its_name() {
    let hosts = Hosts::new().with("a b", &quiet("h100-vm", ""));
    let doctor = hosts.text("--hosts a,b,gone doctor --for 400ms --format json", 1);
    let summary = hosts.text("--hosts a,b,gone summary --for 200ms --format json", 1);
    let home = hosts.0.with("doctor.json", doctor).with("summary.json", summary);
    let report = home.json("compare doctor.json summary.json", 1);
    assert_eq!(alarms_in(&report), ["host-unchecked on gone"]);
}

#[test]
fn what_is_no_report_is_refused_by_name() {
    let home = Home::new().with("a.json", RELEASED_BASELINE).with("text.json", "hello");
    let home = home.with("topo.json", Home::new().text("--demo=h100-vm topo --format json", 0));
    let home =
        home.with("newer.json", RELEASED_BASELINE.replacen("\"schema\": 1", "\"schema\": 2", 1));
    let home =
        home.with("none.json", r#"{"hosts":[]}"#).with("q.json", r#"{"hosts":[{"address":"q"}]}"#);
    home.refuses("compare a.json none.json", 2, "`doctor`, `bench`");
    assert!(home.text("compare a.json q.json", 1).contains("Not checked: q"));
    home.refuses("compare a.json", 2, "two hosts or more");
    home.refuses("compare a.json missing.json", 2, "missing.json");
    home.refuses("compare a.json text.json", 2, "text.json: it is not the JSON");
    home.refuses("compare a.json topo.json", 2, "`doctor`, `bench`");
    home.refuses("compare a.json newer.json", 2, "use a newer gpulinktop");
}
