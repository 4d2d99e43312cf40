//! Each way in which a host can fail has its own cause, and never holds up the others.

use serde_json::Value;

use super::via::{Hosts, alarms_in};
use crate::diagnosis::fault;
use crate::simulation::{based, quiet};

const QUICK_DOCTOR: &str = "doctor --for 400ms";

/// What ssh, srun, kubectl and the shells print, with their exit statuses.
const FAILURES: [(&str, &str, u8, &str); 12] = [
    ("refused", "ssh: connect to host x port 22: Connection refused", 255, "unreachable"),
    ("pod", "Error from server (NotFound): pods x not found", 1, "unreachable"),
    ("key", "Host key verification failed.", 255, "host-key"),
    ("password", "me@x: Permission denied (publickey,password).", 255, "denied"),
    ("bash", "bash: line 1: $1: No such file or directory", 127, "no-binary"),
    ("csh", "gpulinktop: Command not found. $1", 1, "no-binary"),
    ("srun", "slurmstepd: error: execve(): $1: No such file or directory", 2, "no-binary"),
    ("grace", "bash: $1: cannot execute binary file: Exec format error", 126, "architecture"),
    ("rhel8", "$1: /lib64/libc.so.6: version \\`GLIBC_2.34' not found", 1, "version"),
    ("old", "error: unrecognized subcommand 'agent'", 2, "version"),
    ("noisy", "bash: module: command not found", 255, "unreachable"),
    ("escape", "$(printf '\\033[2J')", 255, "unreachable"),
];

fn section<'a>(report: &'a Value, address: &str) -> &'a Value {
    let mut hosts = report["hosts"].as_array().expect("a list").iter();
    hosts.find(|host| host["address"] == address).expect("the host is listed")
}

#[test]
fn each_failure_has_its_own_cause_and_remedy_and_fails_the_doctor() {
    let mut hosts = Hosts::new()
        .with("good", &quiet("h100-vm", ""))
        .with_script("good", "echo Welcome; echo oops >&2");
    for (name, complaint, status, _) in FAILURES {
        hosts = hosts.with_script(name, &format!("echo \"{complaint}\" >&2; exit {status}"));
    }
    let hosts = hosts
        .with_script("newer", "printf '\\ngpulinktop-agent 2 9.0.0\\n'; exit")
        .with_script("garbage", "printf '\\ngpulinktop-agent 1 0.1.0\\nnot zstd'; exit")
        .with("typo", "bsae = 'h100-vm'");
    let others = [("newer", "version"), ("garbage", "garbled"), ("typo", "refused")];
    let expected: Vec<(&str, &str)> =
        FAILURES.iter().map(|one| (one.0, one.3)).chain(others).collect();
    let list = expected.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(",");
    let report =
        hosts.json(&format!("--hosts good,{list} {QUICK_DOCTOR} --ignore host-unchecked"), 1);
    for (name, kind) in expected {
        let host = section(&report, name);
        assert_eq!([&host["status"], &host["error_kind"]], ["unreachable", kind], "{host}");
        assert!(
            host["remedy"].as_str().unwrap().len() > 20 && !host.to_string().contains("\\u001b"),
            "{host}"
        );
    }
    let good = section(&report, "good");
    assert!(good["status"] == "ok" && !good["checked"].as_array().unwrap().is_empty(), "{good}");
    assert!(report["sentence"].as_str().unwrap().contains("Not checked: refused,pod"));
}

#[test]
fn the_hosts_path_is_tried_when_our_own_is_not_there() {
    let ours = env!("CARGO_BIN_EXE_gpulinktop");
    let script = format!("[ \"$1\" = gpulinktop ] || exit 127; PATH=$(dirname {ours}):$PATH");
    let hosts = Hosts::new().with("a", &quiet("h100-vm", "")).with_script("a", &script);
    hosts.text(&format!("--hosts a {QUICK_DOCTOR}"), 0);
    hosts.text(&format!("--hosts a {QUICK_DOCTOR} --remote-path /opt/gpulinktop"), 1);
}

#[test]
fn a_dead_driver_is_that_hosts_finding_and_never_passes_bench() {
    let dead = based("h100-vm", &fault("not-loaded", ""));
    let hosts = Hosts::new().with("a", &quiet("h100-vm", "")).with("b", &dead);
    assert_eq!(
        alarms_in(&hosts.json(&format!("--hosts a,b {QUICK_DOCTOR}"), 1)),
        ["driver-not-loaded on b"]
    );
    let bench = hosts.json("--hosts a,b bench --load host:gpu0", 1);
    assert_eq!(section(&bench, "b")["error_kind"], "no-driver");
    assert_eq!(section(&bench, "a")["results"].as_array().unwrap().len(), 1);
}

#[test]
fn no_more_than_eight_hosts_connect_at_a_time() {
    // Each host waits until eight have come or one has gone, so the gate is what limits the count.
    let script = "touch ../waiting.$$\n\
                  until [ -e ../opened ] || [ $(ls ../waiting.* | wc -l) -ge 8 ]; do sleep 0.05; done\n\
                  ls ../waiting.* | wc -l >>../counts; touch ../opened; rm ../waiting.$$; exit 255";
    let hosts = (1..=30)
        .fold(Hosts::new(), |hosts, number| hosts.with_script(&format!("n{number}"), script));
    hosts.text("--hosts n[1-30] doctor", 1);
    let counts = std::fs::read_to_string(hosts.0.path().join("counts")).unwrap();
    assert_eq!(counts.lines().count(), 30);
    assert_eq!(counts.lines().map(|count| count.parse::<u32>().unwrap()).max(), Some(8));
}

#[test]
fn mistakes_in_the_flags_are_refused_before_any_host_is_tried() {
    let home = Hosts::new().0.with("taken", "a file");
    let cases = [
        ("--hosts n[1-2000] doctor", "limit of 1024 hosts"),
        ("--hosts=-oProxyCommand=id doctor", "holds `=`"),
        ("--hosts a --job 1 doctor", "choose one"),
        ("--job 12;id doctor", "as `squeue` shows it"),
        ("--hosts a,b --via env doctor", "no {} for the host"),
        ("--hosts a --via {} doctor", "cannot hold {}"),
        ("--via env doctor", "add --hosts"),
        ("--hosts a topo", "for one machine"),
        ("--demo=cluster scope", "for one machine"),
        ("--demo=cluster --hosts a stat", "hosts of its own"),
        ("--demo=cluster --record taken stat", "recorded to a folder"),
        ("--demo=cluster --read-only bench", "read-only"),
    ];
    for (line, cause) in cases {
        home.refuses(line, 2, cause);
    }
}
