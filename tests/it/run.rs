//! `run` around real commands: they must not be able to tell that it is there.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use crate::cli::Home;
use crate::diagnosis::fault;
use crate::side_by_side::side_by_side;
use crate::simulation::quiet;
use crate::standin::machine::Standin;
use crate::terminal::pty::Pty;

const BINARY: &str = env!("CARGO_BIN_EXE_gpulinktop");
const RUN: &str = "--demo=h100-vm run";
/// Prints each signal that it gets, and ends at SIGWINCH, which `run` passes on after all the others.
const SIGNAL_PRINTER: &str = r#"
    for name in HUP INT QUIT USR1 TERM; do trap "echo got $name" $name; done
    trap 'exit 9' WINCH
    echo ready
    turn=0; while [ $((turn += 1)) -lt 1200 ]; do sleep 0.05 >/dev/null 2>&1 & wait; done"#;

fn around(home: &Home, line: &str, script: &str) -> Command {
    let mut command = home.command(line);
    command.args(["--", "sh", "-c", script]);
    command
}

fn finished(home: &Home, line: &str, script: &str) -> Output {
    around(home, line, script).output().expect("it runs")
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn saved(home: &Home, name: &str) -> String {
    fs::read_to_string(home.path().join(name)).expect("a file")
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|why| panic!("{why} in {text}"))
}

#[test]
fn the_commands_streams_and_status_are_its_own() {
    let mut command = around(&Home::new(), RUN, "cat; echo warning >&2; exit 42");
    command.current_dir("/").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"in\xff").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(42), &b"in\xff"[..]));
    let report = text(&output.stderr);
    assert!(
        report.starts_with("warning\nSIMULATED") && report.contains("exit status 42"),
        "{report}"
    );
}

#[test]
fn the_command_inherits_what_it_would_have_without_run() {
    let settings = ["", "trap '' HUP PIPE INT; exec 7</dev/null <&-;"];
    let probes = ["grep -E ^Sig(Blk|Ign) /proc/self/status", "ls /proc/self/fd", "env"];
    let standin = Standin::quiet("h100-vm", "");
    for (setting, probe) in settings.into_iter().flat_map(|one| probes.map(|probe| (one, probe))) {
        let output_with = |wrapper: &[&str]| {
            let mut shell = Command::new("sh");
            shell.envs(standin.real().get_envs().filter_map(|(name, value)| Some((name, value?))));
            shell.args(["-c", &format!("{setting} exec \"$@\""), "sh"]).args(wrapper);
            text(&shell.args(probe.split(' ')).output().unwrap().stdout)
        };
        let bare = output_with(&[]);
        assert!(!bare.is_empty(), "{probe}");
        assert_eq!(output_with(&[BINARY, "run", "--"]), bare, "{setting} {probe}");
    }
}

#[test]
fn a_command_that_cannot_start_gives_the_status_of_a_shell() {
    let home = Home::new().with("notes.txt", "");
    home.refuses(&format!("{RUN} -- no-such-program"), 127, "cannot run no-such-program");
    home.refuses(&format!("{RUN} -- ./notes.txt"), 126, "Permission denied");
    home.refuses("run --replay r.zst -- true", 2, "use `summary`");
}

#[test]
fn death_by_a_signal_is_reported_and_passed_on() {
    let output = finished(&Home::new(), &format!("{RUN} --format json"), "kill -TERM $$");
    assert_eq!(output.status.signal(), Some(libc::SIGTERM));
    let report = parsed(&text(&output.stderr));
    assert_eq!((&report["exit_status"], &report["signal"]), (&json!(143), &json!(15)));
}

#[test]
fn an_orphan_is_adopted_so_that_it_still_counts_as_the_commands() {
    let script = "orphan=$(sleep 60 >/dev/null 2>&1 & echo $!); \
                  parent=$(cut -d' ' -f4 /proc/$orphan/stat); kill $orphan; test $parent = $PPID";
    assert!(finished(&Home::new(), RUN, script).status.success());
}

/// `run` around the signal printer, in a process group of its own.
struct Signalled {
    run: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Signalled {
    fn start(home: &Home, launcher: &str) -> Self {
        let mut command = home.command(&format!("{RUN} -- {launcher}"));
        command.args(["sh", "-c", SIGNAL_PRINTER]).process_group(0);
        let mut run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("a run");
        let lines = BufReader::new(run.stdout.take().expect("a pipe")).lines();
        let mut signalled = Self { run, lines };
        assert_eq!(signalled.next_line(), "ready");
        signalled
    }

    fn next_line(&mut self) -> String {
        self.lines.next().expect("a line").expect("text")
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.run)
    }

    #[track_caller]
    fn ends_with_no_more_signals(self) {
        kill_process(self.pid(), Signal::WINCH).expect("it is sent");
        assert_eq!(self.lines.map_while(Result::ok).collect::<Vec<_>>(), [""; 0]);
        let output = self.run.wait_with_output().expect("it ends");
        assert_eq!(output.status.code(), Some(9));
        assert!(text(&output.stderr).contains("exit status 9"));
    }
}

#[test]
fn a_signal_to_run_or_to_its_group_reaches_the_command_once() {
    let signals = [(Signal::HUP, "HUP"), (Signal::TERM, "TERM"), (Signal::USR1, "USR1")];
    // Under `setsid` the command has left the group, and so needs that signal passed on too.
    let cases = signals.into_iter().flat_map(|signal| [(signal, "env"), (signal, "setsid")]);
    side_by_side(cases, |((signal, name), launcher)| {
        let home = Home::new();
        for send in [kill_process, kill_process_group] {
            let mut signalled = Signalled::start(&home, launcher);
            send(signalled.pid(), signal).unwrap();
            assert_eq!(signalled.next_line(), format!("got {name}"));
            signalled.ends_with_no_more_signals();
        }
    });
}

/// `run` is held still until the command has answered, so that a second signal cannot merge with
/// the first and go unseen.
#[test]
fn a_signal_to_the_group_is_not_repeated_later() {
    let home = Home::new();
    let mut signalled = Signalled::start(&home, "env");
    kill_process(signalled.pid(), Signal::STOP).unwrap();
    kill_process_group(signalled.pid(), Signal::TERM).unwrap();
    assert_eq!(signalled.next_line(), "got TERM");
    kill_process(signalled.pid(), Signal::CONT).unwrap();
    signalled.ends_with_no_more_signals();
}

#[test]
fn ctrl_z_fg_and_ctrl_c_work_in_a_terminal() {
    let folder = tempfile::TempDir::new().unwrap();
    let script = "trap 'echo winding up; read last; exit 5' INT; test -t 0 && echo on a terminal\n\
                  while read line; do echo \"heard $line\"; done";
    fs::write(folder.path().join("job.sh"), script).unwrap();
    let mut pty = Pty::start(folder, "sh", &["-i"]);
    pty.resize(200, 60).keys(&format!("{BINARY} {RUN} -- sh job.sh\n")).shows("on a terminal");
    pty.keys("\x1a").shows("Stopped").keys("fg\n").keys("one\n").shows("heard one");
    pty.until("the summary after Ctrl-C", |pty| {
        // A shell that is not yet inside `read` acts on the signal only once a line comes.
        let has_begun = pty.screen().contents().contains("winding up");
        pty.keys(if has_begun { "\n" } else { "\x03" });
        has_begun
    });
    pty.keys("\n").shows("exit status 5");
}

#[test]
fn a_failure_of_ours_costs_one_line_and_never_the_command() {
    let home = Home::new()
        .with("bad.toml", "interval = 'soon'")
        .with("hung.toml", quiet("h100-vm", &fault("stuck-calls", "")));
    let cases = [
        ("--demo=driver-mismatch run", "without a summary"),
        ("--demo=hung.toml run", "did not answer"),
        ("--demo=h100-vm --config bad.toml run", "bad.toml"),
        ("--demo=h100-vm --gpus 7 run", "without a summary"),
        ("--demo=h100-vm --record nowhere/r.zst run --output /dev/null", "nothing is recorded"),
        ("--demo=h100-vm --log nowhere/log run --output /dev/null", "cannot log"),
    ];
    side_by_side(cases, |(line, cause)| {
        let output = finished(&home, line, "echo ran; exit 4");
        let message = text(&output.stderr);
        assert_eq!(
            (output.status.code(), text(&output.stdout)),
            (Some(4), "ran\n".into()),
            "{line}"
        );
        assert!(message.contains(cause) && message.lines().count() == 1, "{line}: {message}");
    });
}

#[test]
fn output_never_costs_an_older_file_or_the_summary() {
    let home = Home::new().with("old.json", "precious");
    let run = |more: &str| {
        finished(&home, &format!("{RUN} --format json {more}"), "mkdir -p new; exit 3")
    };
    for unusable in ["old.json", "nowhere/r.json", "."] {
        let message = text(&run(&format!("--output {unusable}")).stderr);
        let (notice, report) = message.split_once('\n').unwrap();
        assert!(notice.contains(&format!("cannot write {unusable}")), "{notice}");
        assert_eq!(parsed(report)["exit_status"], 3);
    }
    assert_eq!(saved(&home, "old.json"), "precious");
    for (path, flag) in [("new/r.json", ""), ("old.json", "--force")] {
        assert_eq!(text(&run(&format!("--output {path} {flag}")).stderr), "");
        assert_eq!(parsed(&saved(&home, path))["gpus"][0]["index"], 0);
    }
    finished(&home, "--demo=driver-mismatch run --format json --output none.json", "exit 3");
    let unwatched = parsed(&saved(&home, "none.json"));
    assert!(unwatched["exit_status"] == 3 && unwatched["error"].is_string(), "{unwatched}");
}

#[test]
fn redaction_hides_the_command_line() {
    let report = text(&finished(&Home::new(), &format!("{RUN} --redact"), ": secret").stderr);
    assert!(report.contains("redacted: ") && !report.contains("secret"), "{report}");
}

#[test]
fn a_job_that_was_there_before_is_not_the_commands() {
    let standin = Standin::quiet("h100-nvl", "[[job]]\ngpus = [1]\nmemory = '2GiB'");
    let output = standin.real().args(["run", "--format=json", "--", "true"]).output().unwrap();
    let report = parsed(&text(&output.stderr));
    assert_eq!((&report["gpus"], &report["others_gpus"]), (&json!([]), &json!([1])), "{report}");
}
