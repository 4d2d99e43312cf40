//! The real binary's command line: options, exit statuses, config files and baselines.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Output};

use gpulinktop::commands::config::Config;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::side_by_side::{all_at_once, side_by_side};
use crate::simulation::quiet;

/// A folder that is the binary's working directory and its config home.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().expect("a folder"))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn with(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().expect("a parent"))
            .and_then(|()| fs::write(path, text))
            .expect("it is written");
        self
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpulinktop"));
        command
            .args(line.split_whitespace())
            .current_dir(self.path())
            .env("XDG_CONFIG_HOME", self.path());
        command
    }

    pub fn run(&self, line: &str) -> Output {
        self.command(line).output().expect("it runs")
    }

    #[track_caller]
    pub fn text(&self, line: &str, status: i32) -> String {
        let output = self.run(line);
        assert_eq!(output.status.code(), Some(status), "{line}: {output:?}");
        String::from_utf8(output.stdout).expect("UTF-8")
    }

    #[track_caller]
    pub fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --format json"), status)).expect("JSON")
    }

    #[track_caller]
    fn fails(&self, line: &str, cause: &str) {
        let output = self.run(line);
        assert_eq!(output.status.code(), Some(1), "{line}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }

    /// An expected error is a line or two with its cause, and no output.
    #[track_caller]
    pub fn refuses(&self, line: &str, status: i32, cause: &str) {
        let output = self.run(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(
            (output.status.code(), output.stdout.len()),
            (Some(status), 0),
            "{line}: {message}"
        );
        assert!(
            message.contains(cause) && message.trim().lines().count() <= 4,
            "{line}: {message}"
        );
    }
}

fn broken(fault: &str) -> Home {
    Home::new().with("m.toml", quiet("h100-nvl", &crate::diagnosis::fault(fault, "")))
}

#[test]
fn shared_options_work_on_both_sides_of_the_command() {
    let line =
        "--demo --load host:3 --interval 100ms stat --gpus 2-3 --load 2:3,rate=9GB/s --count 1";
    let row = Home::new().json(line, 0);
    assert_eq!((&row["source"], row["gpus"].as_array().unwrap().len()), (&"demo".into(), 2));
    assert_eq!(
        [&row["loads"][0]["load"], &row["loads"][1]["load"]],
        ["host:gpu3", "gpu2:gpu3,rate=9GB/s"]
    );
    assert!(row["gpus"][0]["pcie"]["rx_bytes_per_s"].is_u64(), "the first line has rates: {row}");
}

#[test]
fn without_a_terminal_the_dashboard_is_one_table() {
    let table = Home::new().text("--demo=h100-vm", 0);
    assert!(table.contains("SIMULATED") && table.matches("no NVLink").count() == 1, "{table}");
}

#[test]
fn bad_input_exits_2_and_names_its_cause() {
    let home = Home::new()
        .with("busy.toml", quiet("h100-vm", "[[job]]\nstays = true"))
        .with("old.json", "{}");
    let cases = [
        ("--demo stat --interval 10ms", "between 100ms and 1h"),
        ("--demo stat --gpus 11", "there is no GPU 11"),
        ("--demo stat --load host:0,rate=5Gbps", "write 5GB/s"),
        ("--demo stat --load host:9", "there is no gpu9"),
        ("--demo stat --load 0:0,size=1T", "over the memory budget"),
        ("--demo stat --load host:0 --read-only", "read-only"),
        ("--demo=busy.toml stat --load host:0", "--allow-busy"),
        ("--demo=busy.toml bench", "--allow-busy"),
        ("--demo=hgx-h900 topo", "--demo=list"),
        ("--demo --replay x stat", "choose one"),
        ("--replay x doctor --active", "a replay has no GPU"),
        ("--demo bench fastest", "no such experiment"),
        ("--demo bench --baseline old.json", "not a file from `bench --save`"),
        ("--demo bench --save old.json", "--force"),
        ("--demo --config none.toml topo", "none.toml"),
        ("serve --load host:0", "--load"),
        ("--demo h100-vm", "--demo=h100-vm"),
        ("--demo stat --count 0", "1 or more"),
        ("--replay x stat --interval 5s", "that it was recorded with"),
        ("--demo bench --save x --record ./x", "--record and --save both name"),
        ("--demo bench --baseline old.json --record old.json --force", "both name"),
    ];
    side_by_side(cases, |(line, cause)| home.refuses(line, 2, cause));
    assert_eq!(fs::read_to_string(home.path().join("old.json")).unwrap(), "{}");
}

#[test]
fn a_dead_driver_exits_3_in_every_view_but_is_the_doctors_finding() {
    let home = broken("no-permission");
    for view in ["", "stat", "topo", "bench", "serve --listen 127.0.0.1:0"] {
        home.refuses(&format!("--demo=m.toml {view}"), 3, "no permission");
    }
    assert_eq!(home.json("--demo=m.toml doctor", 1)["findings"][0]["id"], "no-permission");
    broken("no-cuda-library").refuses("--demo=m.toml bench", 3, "libcuda.so.1");
}

#[test]
fn wrong_bytes_exit_1_while_monitoring_goes_on() {
    let home = broken("lost-data");
    let row = home.json("--demo=m.toml stat --count 1 --load 0:1", 1);
    assert_eq!(
        (&row["loads"][0]["verified"], &row["gpus"][0]["status"]),
        (&false.into(), &"ok".into())
    );
    assert_eq!(home.json("--demo=m.toml bench --load 0:1", 1)["results"][0]["verdict"], "corrupt");
}

#[test]
fn fail_on_warning_makes_warnings_count() {
    let home = Home::new()
        .with("m.toml", quiet("h100-vm", "[[fault]]\nkind = \"orphan-memory\"\nmemory = \"9GiB\""));
    home.text("--demo=m.toml doctor --for 500ms", 0);
    assert_eq!(
        home.json("--demo=m.toml doctor --for 500ms --fail-on warning", 1)["findings"][0]["severity"],
        "warning"
    );
}

#[test]
fn a_baseline_catches_a_drop_and_passes_a_gain() {
    let slow = quiet("h100-vm", "[[fault]]\nkind = \"slow-link\"\nlink = \"gen1 x4\"");
    let home = Home::new().with("slow.toml", slow);
    home.text("--demo=h100-vm bench --load host:0 --save fast.json", 0);
    let compared =
        home.json("--demo=slow.toml bench --load host:0 --baseline fast.json --save slow.json", 1);
    assert_eq!(compared["results"][0]["baseline"]["dropped"], true);
    home.text("--demo=h100-vm bench --load host:0 --baseline slow.json", 0);
    assert!(
        home.run("--demo=h100-vm bench --load 0:host --baseline slow.json").status.code()
            == Some(2)
    );
}

#[test]
fn a_gpu_that_could_not_be_measured_fails_the_run_unless_it_was_left_out() {
    let lost = quiet("h100-nvl", "[[fault]]\nkind = \"lost-gpu\"\ngpus = [1]");
    let hidden = quiet("h100-nvl", "[host]\ncuda-order = [0]");
    // Slow enough that the host's own noise cannot pass for a drop.
    let baseline = r#"{"schema": 1, "results": [
        {"experiment": "quick", "load": "host:gpu0", "from": "host", "to": "gpu0", "seconds_per_op": 1},
        {"experiment": "quick", "load": "host:gpu1", "from": "host", "to": "gpu1", "seconds_per_op": 1}
    ]}"#;
    let home =
        Home::new().with("lost.toml", lost).with("hidden.toml", hidden).with("b.json", baseline);
    let corrupting = broken("lost-data").with("b.json", baseline);
    all_at_once(&[
        &|| home.fails("--demo=lost.toml bench", "gpu1 is lost, and was not measured"),
        &|| {
            home.fails(
                "--demo=hidden.toml bench --baseline b.json",
                "gpu1 has figures in the baseline",
            );
        },
        &|| _ = home.text("--demo=hidden.toml bench --baseline b.json --gpus 0", 0),
        // Wrong bytes leave nothing to compare, and are still a failure rather than bad usage.
        &|| _ = corrupting.text("--demo=m.toml bench --load 0:1 --baseline b.json", 1),
    ]);
}

#[test]
fn a_run_that_never_got_under_way_leaves_the_files_as_they_were() {
    let home = Home::new().with("old", "precious");
    home.refuses("--demo stat --load host:9 --record old --force", 2, "no gpu9");
    home.refuses("--demo doctor --load host:9 --record new", 2, "no gpu9");
    home.refuses("--demo bench --load host:9 --record old --force", 2, "no gpu9");
    home.text("--demo=h100-vm bench route --save old --force", 0);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(home.path().join("old")).unwrap(), "precious");

    home.text("--demo=h100-vm bench --load host:0,streams=2 --record old --force", 0);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 1);
    assert!(home.text("--replay old bench", 0).contains("\nstreams=2 "));
}

#[test]
fn an_interrupted_check_prints_what_it_has_and_does_not_pass() {
    let home = Home::new();
    // Each says something early, by when it is listening for the signal.
    for (line, signal, status) in [
        ("--demo=h100-vm bench quick sizes", Signal::INT, 130),
        ("--demo=h100-vm doctor --active --for 1h", Signal::TERM, 143),
    ] {
        let (output, both) = std::io::pipe().unwrap();
        let mut child =
            home.command(line).stdout(both.try_clone().unwrap()).stderr(both).spawn().unwrap();
        let mut output = BufReader::new(output);
        let mut text = String::new();
        output.read_line(&mut text).unwrap();
        kill_process(Pid::from_child(&child), signal).unwrap();
        output.read_to_string(&mut text).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status), "{text}");
        assert!(text.contains("SIMULATED") && text.contains("interrupted, so"), "{text}");
        assert!(text.contains("INTERRUPTED: it was stopped early"), "{text}");
    }
}

#[test]
fn the_config_sets_defaults_and_names_loads_but_flags_win_and_nothing_starts() {
    let config = "\u{feff}Interval = \"100 MS\"\r\nREAD_ONLY\u{a0}= true\r\n[Loads]\r\nFeed_In = \" Host : 0 \"\r\n";
    let home = Home::new().with("gpulinktop/config.toml", config);
    assert_eq!(home.json("--demo=h100-vm stat --count 1", 0)["loads"], Value::Array(Vec::new()));
    home.refuses("--demo stat --load feed-in", 2, "read-only");
    home.refuses("--demo stat --load feed", 2, "the config file names feed-in");
    assert_eq!(
        home.json("--demo=h100-vm stat --count 1 --load FEED_IN --read-only=false", 0)["loads"][0]
            ["load"],
        "host:gpu0"
    );
}

#[test]
fn mistakes_in_the_config_name_their_line() {
    let cases = [
        ("ascii = true\nload = \"host:0\"", "line 2: unknown field `load`"),
        ("\ninterval = \"1ms\"", "line 2: the interval"),
        ("[loads]\n\nx = \"host:0,size=big\"", "line 3: the load `x`"),
        ("color = \"sometimes\"", "line 1: `sometimes` is not one of"),
    ];
    for (text, cause) in cases {
        let error = Config::parse(text).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
    Home::new().with("big.toml", vec![b'#'; 300_000]).refuses(
        "--config big.toml topo",
        2,
        "limit of 256 KiB",
    );
}

#[test]
fn the_binary_describes_itself() {
    let home = Home::new();
    let man = home.text("man", 0);
    assert!(
        [".TH gpulinktop", ".SS doctor", "\\-\\-active", "pcie\\-source", "Exit status"]
            .iter()
            .all(|part| man.contains(part)),
        "{man}"
    );
    assert!(home.text("completions zsh", 0).contains("--allow-busy"));
    assert!(home.text("--demo=list", 0).contains("rtx4090-x8"));
    assert_eq!(home.text("bench --list", 0).lines().count(), 13);
}

fn ends_by_itself(line: &str) -> bool {
    ["bench", "doctor", "topo", "scope", "--count", "=list"].iter().any(|word| line.contains(word))
}

/// The README's and the manual's examples that need no GPU and end by themselves.
#[test]
fn the_documented_demo_commands_run() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    let text: String = pages.map(|page| fs::read_to_string(page).unwrap()).collect();
    let commands = text
        .lines()
        .filter_map(|line| line.strip_prefix("gpulinktop "))
        .map(|line| line.split(" #").next().unwrap());
    let demos: Vec<&str> = commands
        .filter(|line| line.contains("--demo") && !line.contains('|'))
        .filter(|line| ends_by_itself(line))
        .collect();
    assert!(demos.len() >= 4, "{demos:?}");
    let home = Home::new();
    side_by_side(demos, |line| {
        let output = home.run(line);
        let is_fault_demo = line.contains("doctor") && line.contains("--demo=");
        assert!(
            !output.stdout.is_empty()
                && (output.status.success() || (is_fault_demo && output.status.code() == Some(1))),
            "{line}: {output:?}"
        );
    });
}

#[test]
fn a_reader_that_has_gone_does_not_hide_a_fault() {
    let home = broken("lost-data");
    side_by_side(
        ["--demo=links-down doctor --for 300ms", "--demo=m.toml stat --load 0:1"],
        |line| {
            let (_, closed) = std::io::pipe().unwrap();
            assert_eq!(
                home.command(line).stdout(closed).output().unwrap().status.code(),
                Some(1),
                "{line}"
            );
        },
    );
}
