//! Hosts that are folders. Each has its own machine file, and may have a script that runs first.

use std::path::Path;
use std::process::Output;

use serde_json::Value;

use crate::cli::Home;

const REACH_HOST: &str = r#"cd "$(dirname "$0")/$1" || exit 255
shift
[ -e first.sh ] && . ./first.sh
echo $$ >agent.pid
exec "$@"
"#;

pub struct Hosts(pub Home);

impl Hosts {
    pub fn new() -> Self {
        Self(Home::new().with("reach.sh", REACH_HOST))
    }

    /// `names` are separated by spaces.
    pub fn with(self, names: &str, machine: &str) -> Self {
        let home = names
            .split(' ')
            .fold(self.0, |home, name| home.with(&format!("{name}/m.toml"), machine));
        Self(home)
    }

    pub fn with_script(self, name: &str, script: &str) -> Self {
        Self(self.0.with(&format!("{name}/first.sh"), script))
    }

    pub fn via(&self) -> String {
        format!("--via=sh {} {{}}", self.0.path().join("reach.sh").display())
    }

    pub fn run(&self, line: &str) -> Output {
        let mut command = self.0.command(&format!("--demo=m.toml {line}"));
        command.arg(self.via()).output().expect("it runs")
    }

    #[track_caller]
    pub fn text(&self, line: &str, status: i32) -> String {
        let output = self.run(line);
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{line}: {complaints}{printed}");
        printed
    }

    #[track_caller]
    pub fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --format json"), status)).expect("JSON")
    }

    pub fn agent_pid(&self, name: &str) -> Option<i32> {
        std::fs::read_to_string(self.0.path().join(name).join("agent.pid"))
            .ok()?
            .trim()
            .parse()
            .ok()
    }
}

/// A process that nobody has reaped has ended too.
pub fn is_running(pid: i32) -> bool {
    let stat = std::fs::read_to_string(Path::new("/proc").join(pid.to_string()).join("stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

/// Gives `id on hosts` for each warning and fault.
pub fn alarms_in(report: &Value) -> Vec<String> {
    let findings = report["findings"].as_array().expect("a list").iter();
    let alarms = findings.filter(|finding| finding["severity"] != "note");
    alarms
        .map(|one| format!("{} on {}", one["id"], one["hosts"]).replace(['"', '[', ']'], ""))
        .collect()
}
