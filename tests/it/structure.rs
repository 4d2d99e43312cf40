//! Holds the direction of imports, and keeps the manual in step with the code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gpulinktop::doctor::FindingId;
use gpulinktop::sample::Keyword;

/// Every module may use these, unless it stands before them in this list.
const FOUNDATIONS: [&str; 4] = ["units", "sample", "spec", "textfile"];

/// What each of the other modules may use. `commands` may use them all.
const MAY_USE: [(&str, &[&str]); 18] = [
    ("runtime", &[]),
    ("driver", &["runtime"]),
    ("sim", &["runtime", "driver"]),
    ("collect", &["runtime", "driver"]),
    ("load", &["runtime", "driver", "model"]),
    ("model", &[]),
    ("record", &["runtime"]),
    ("bench", &["runtime", "load", "model"]),
    ("doctor", &["model", "bench"]),
    ("cluster", &["model", "bench", "doctor"]),
    ("export", &["model", "bench", "doctor", "cluster"]),
    ("ui", &["model", "bench", "doctor", "cluster"]),
    (
        "remote",
        &["runtime", "driver", "sim", "bench", "model", "record", "source", "session", "cluster"],
    ),
    ("hosts", &["runtime", "record", "source", "session", "cluster", "remote"]),
    ("source", &["runtime", "driver", "sim", "collect", "load", "bench", "record"]),
    ("session", &["runtime", "driver", "collect", "bench", "model", "doctor", "record", "source"]),
    ("terminal", &["runtime", "driver", "ui"]),
    (
        "dashboard",
        &[
            "runtime", "driver", "bench", "model", "doctor", "record", "ui", "source", "session",
            "terminal", "cluster", "hosts",
        ],
    ),
];

fn at(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let read = |path: PathBuf| {
        if path.is_dir() {
            sources(&path)
        } else {
            vec![(path.clone(), fs::read_to_string(path).expect("text"))]
        }
    };
    fs::read_dir(folder)
        .expect("a folder")
        .flat_map(|entry| read(entry.expect("an entry").path()))
        .collect()
}

#[test]
fn imports_run_one_way() {
    let modules: BTreeSet<String> = fs::read_dir(at("src"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .map(|path| path.file_name().unwrap().to_string_lossy().into_owned())
        .collect();
    assert_eq!(
        modules,
        MAY_USE
            .iter()
            .map(|entry| entry.0)
            .chain(FOUNDATIONS)
            .chain(["commands"])
            .map(str::to_owned)
            .collect()
    );
    let foundations =
        (0..).zip(FOUNDATIONS).map(|(place, module)| (module, FOUNDATIONS[..place].to_vec()));
    let others = MAY_USE.map(|(module, allowed)| (module, [allowed, &FOUNDATIONS].concat()));
    for (module, allowed) in foundations.chain(others) {
        for (path, text) in sources(&at("src").join(module)) {
            for import in text.split("crate::").skip(1) {
                let used = import.split(|c: char| !c.is_alphanumeric()).next().unwrap();

                assert!(
                    used == module || allowed.contains(&used),
                    "{} uses crate::{used}",
                    path.display()
                );
            }
        }
    }
}

#[test]
fn unsafe_code_stays_in_the_real_adapters() {
    for (path, text) in sources(&at("src")) {
        assert!(
            !text.contains("unsafe {") || path.starts_with(at("src/driver/real")),
            "{}",
            path.display()
        );
    }
}

#[test]
fn every_finding_has_an_entry_in_the_manual() {
    let ids: BTreeSet<String> = FindingId::ALL.iter().map(ToString::to_string).collect();
    let manual = fs::read_to_string(at("docs/findings.md")).unwrap();
    let listed: BTreeSet<String> = manual
        .lines()
        .filter_map(|line| Some(line.strip_prefix("| `")?.split('`').next()?.to_owned()))
        .collect();
    assert_eq!(ids, listed);
}
