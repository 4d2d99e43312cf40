//! The machine files that are compiled into the program.

use crate::sample::canonical_word;

pub const DEFAULT_MACHINE: &str = "hgx-h100";

pub struct BuiltinFile {
    pub name: &'static str,
    pub text: &'static str,
}

macro_rules! builtin_files {
    ($($name:literal),* $(,)?) => {
        &[$(BuiltinFile {
            name: $name,
            text: include_str!(concat!("../../../assets/machines/", $name, ".toml")),
        }),*]
    };
}

/// The healthy machines come first.
pub const BUILTIN_FILES: &[BuiltinFile] = builtin_files![
    "hgx-h100",
    "hgx-b200",
    "dgx-a100",
    "dgx1-v100",
    "a100-nv4",
    "h100-nvl",
    "rtx3090-bridge",
    "rtx4090-x8",
    "pcie-16",
    "gh200",
    "h100-vm",
    "slow-link",
    "narrow-port",
    "acs-redirect",
    "lost-data",
    "peer-hang",
    "links-down",
    "link-errors",
    "no-peer-job",
    "fabric-stuck",
    "far-numa",
    "memory-leak",
    "orphan-memory",
    "lost-gpu",
    "driver-mismatch",
    "mig",
    "lost-rail",
    "pageable-job",
    "job-shapes",
    "hung-job",
    "tcp-fallback",
];

pub fn builtin_text(name: &str) -> Option<&'static str> {
    let wanted = canonical_word(name);
    BUILTIN_FILES.iter().find(|file| file.name == wanted).map(|file| file.text)
}
