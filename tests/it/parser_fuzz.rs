//! Edits valid load specs, config files and machine files at random, and reads the results.
//!
//! The seed is fixed. `PROPTEST_CASES` sets how many cases each test tries, and `PROPTEST_RNG_SEED`
//! picks other ones.

use std::cell::{Cell, RefCell};
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use gpulinktop::commands::config::Config;
use gpulinktop::doctor;
use gpulinktop::sample::{Failure, FlowStatus, LoadId};
use gpulinktop::session::Options;
use gpulinktop::sim::{MachineFile, Simulator, VirtualClock};
use gpulinktop::spec::LoadSpec;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner, contextualize_config};

use crate::simulation::{Simulation, quiet};

const SPECS: &[&str] = &[
    "host:gpu0,both,size=64MiB,mem=registered,engine=kernel,numa=0,streams=2,rate=1.5GB/s,burst=10ms/140ms,for=5m",
    "gpu0:gpu1,peer=on,by=dst,size=1000000,for=1h",
    "1:0,engine=chase,size=4096KiB",
    "alloc:gpu1,size=10MB,count=8,allocator=pool,keep=1GiB,for=2s",
];
const NUMBERS: &[&str] = &[
    "0",
    "1",
    "2",
    "7",
    "-1",
    "0.5",
    "33",
    "255",
    "65536",
    "4294967296",
    "18446744073709551615",
    "1e308",
];
const PIECES: &[&str] = &[
    ",", "=", ":", "/", " ", "\"", "[", "]", ".", "\n", "é", "\u{feff}", "\x1b", "all", "nan", "İ",
];

#[derive(Clone, Debug)]
enum Edit {
    ReplaceNumber { from: Index, with: &'static str },
    Delete { from: Index, length: usize },
    Insert { at: Index, piece: &'static str },
}

impl Edit {
    fn apply(&self, text: &mut Vec<char>) {
        let places = text.len() + 1;
        let (range, replacement) = match self {
            Self::ReplaceNumber { from, with } => (next_number(text, from.index(places)), *with),
            Self::Delete { from, length } => {
                let start = from.index(places);
                (start..(start + length).min(text.len()), "")
            }
            Self::Insert { at, piece } => (at.index(places)..at.index(places), *piece),
        };
        text.splice(range, replacement.chars());
    }
}

/// The first run of digits from `from` on, or the empty range at `from` if there is none.
fn next_number(text: &[char], from: usize) -> Range<usize> {
    let start = from + text[from..].iter().position(char::is_ascii_digit).unwrap_or(0);
    start..start + text[start..].iter().take_while(|c| c.is_ascii_digit()).count()
}

/// Most edits change a number, since those get past the syntax.
fn any_edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        4 => (any::<Index>(), select(NUMBERS)).prop_map(|(from, with)| Edit::ReplaceNumber { from, with }),
        1 => (any::<Index>(), 0..12_usize).prop_map(|(from, length)| Edit::Delete { from, length }),
        1 => (any::<Index>(), select(PIECES)).prop_map(|(at, piece)| Edit::Insert { at, piece }),
    ]
}

/// One of `originals`, after one or two edits.
fn edited(originals: &[impl ToString]) -> impl Strategy<Value = String> {
    let originals: Vec<String> = originals.iter().map(ToString::to_string).collect();
    (select(originals), vec(any_edit(), 1..=2)).prop_map(|(original, edits)| {
        let mut text = original.chars().collect();
        for edit in edits {
            edit.apply(&mut text);
        }
        text.into_iter().collect()
    })
}

/// Runs `test` on `cases` inputs, and panics with the simplest one that fails.
fn check<S: Strategy>(cases: u32, inputs: &S, test: impl Fn(S::Value) -> TestCaseResult) {
    let config = contextualize_config(ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        // A long run filters out more inputs than the usual limit allows.
        max_local_rejects: u32::MAX,
        ..ProptestConfig::default()
    });
    if let Err(failure) = TestRunner::new(config).run(inputs, test) {
        panic!("{failure}");
    }
}

#[test]
fn a_spec_is_refused_or_reads_back_from_its_canonical_spelling() {
    let tried = Cell::new(0);
    let accepted = Cell::new(0);
    check(20_000, &edited(SPECS), |text| {
        tried.update(|count| count + 1);
        if let Ok(spec) = text.parse::<LoadSpec>() {
            accepted.update(|count| count + 1);
            prop_assert_eq!(spec.to_string().parse(), Ok(spec));
        }
        Ok(())
    });
    // The test would prove little if nearly every spec were refused.
    assert!(accepted.get() > tried.get() / 10, "{} of {}", accepted.get(), tried.get());
}

#[test]
fn any_accepted_spec_runs_or_is_refused_cleanly() {
    let options =
        Options { interval: Duration::from_millis(20), eager: false, ..Options::default() };
    // All cases share one session, so that whatever one load leaves behind meets the next.
    let simulation = RefCell::new(Simulation::with(&quiet("h100-nvl", ""), &options));
    let specs = edited(SPECS).prop_filter_map("refused", |text| text.parse::<LoadSpec>().ok());
    check(60, &specs, |spec| {
        let mut simulation = simulation.borrow_mut();
        let load = simulation.session.start_load(spec.clone(), false).unwrap();
        run_briefly(&mut simulation, load);
        let failure = simulation.model().flows.iter().find_map(|flow| flow.status.failure.clone());
        let leaks = simulation.leaks();
        prop_assert!(failure.as_ref().is_none_or(Failure::is_refusal), "{spec}: {failure:?}");
        prop_assert!(leaks.is_empty(), "{spec}: {leaks:?}");
        Ok(())
    });
}

/// Runs a load for a second of virtual time, or until it has shown that it works. A whole second
/// of small copies would take several real ones to simulate.
fn run_briefly(simulation: &mut Simulation, load: LoadId) {
    let end = simulation.model().now() + Duration::from_secs(1);
    while simulation.model().now() < end {
        simulation.session.next_frame();
        let flows = simulation.flows(load);
        if !flows.is_empty() && flows.iter().all(|flow| has_run_enough(&flow.status)) {
            return;
        }
    }
}

fn has_run_enough(flow: &FlowStatus) -> bool {
    flow.state.is_over() || flow.operations >= 100
}

#[test]
fn a_config_file_is_read_or_refused_with_its_line() {
    let valid = format!(
        "interval = \"500ms\"\ngpus = [0, \"2-3\"]\ncolor = \"never\"\nmouse = false\n[loads]\na = \"{}\"\n",
        SPECS[0]
    );
    assert!(Config::parse(&valid).is_ok());
    check(3000, &edited(&[valid]), |text| match Config::parse(&text) {
        Ok(_) => Ok(()),
        Err(error) => names_a_line_of(&text, &error.to_string()),
    });
}

#[test]
fn a_machine_file_is_refused_with_its_line_or_can_be_watched() {
    check(400, &edited(&builtin_machine_files()), |text| match MachineFile::parse(&text) {
        Ok(file) => {
            watch_and_examine(&file);
            Ok(())
        }
        Err(error) => names_a_line_of(&text, &error.to_string()),
    });
}

fn names_a_line_of(text: &str, message: &str) -> TestCaseResult {
    let line = message.strip_prefix("line ").and_then(|rest| rest.split(':').next()?.parse().ok());
    let lines = 1..=text.split('\n').count();
    prop_assert!(line.is_some_and(|line| lines.contains(&line)), "{message}");
    Ok(())
}

/// Only a panic fails here, since a valid machine may have a fault that keeps it from starting.
fn watch_and_examine(file: &MachineFile) {
    let options = Options { gpus: "0".parse().expect("a valid selection"), ..Options::default() };
    if let Ok(mut simulation) =
        Simulation::open(Simulator::new(file, VirtualClock::new()), &options)
    {
        simulation.wait(0.4);
        doctor::examine(simulation.model());
    }
}

fn builtin_machine_files() -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/machines");
    let mut paths: Vec<_> = fs::read_dir(folder)
        .expect("a folder")
        .map(|entry| entry.expect("an entry").path())
        .filter(|path| path.is_file())
        .collect();
    paths.sort();
    paths.iter().map(|path| without_prose(&fs::read_to_string(path).expect("text"))).collect()
}

/// Leaves out the comments and the description, where an edit would change nothing.
fn without_prose(file: &str) -> String {
    let lines =
        file.lines().filter(|line| !line.starts_with('#') && !line.starts_with("description"));
    lines.collect::<Vec<_>>().join("\n")
}
