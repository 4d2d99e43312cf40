//! Sets up a simulated machine for the real binary to run on.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use gpulinktop::driver::real::HOST_ROOT_VARIABLE;
use gpulinktop::sim::{HostFile, MachineFile, Simulator, VirtualClock};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_gpulinktop");

/// Functions that came after R470, by the start of their names, with the first branch to have them.
const NEWER_FUNCTIONS: [(&str, u32); 9] = [
    ("nvmlDeviceGetNvLinkRemoteDeviceType", 495),
    ("nvmlDeviceGetMemoryInfo_v2", 510),
    ("nvmlDeviceGetMemoryBusWidth", 510),
    ("nvmlGpm", 520),
    ("nvmlDeviceGetGpuFabricInfoV", 550),
    ("nvmlDeviceGetGpuFabricInfo", 525),
    ("nvmlSystemGetConfComputeState", 525),
    ("nvmlDeviceGetCurrentClocksEventReasons", 535),
    ("cuMemPrefetchAsync_v2", 535),
];

/// The stand-in library. `cargo test` builds it, but not when it is told which test to run.
static LIBRARY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let directory = Path::new(BINARY).parent().expect("the profile's directory");
    let profile = directory.file_name().filter(|name| *name != "debug").unwrap_or("dev".as_ref());
    let output = Command::new(env!("CARGO"))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--offline", "--example=standin", "--profile"])
        .arg(profile)
        .arg("--target-dir")
        .arg(directory.parent().expect("the target directory"))
        .output()
        .expect("cargo runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read(directory.join("examples/libstandin.so")).expect("the stand-in library")
});

/// The library as a driver of this branch has it. A name that is spoilt cannot be looked up.
fn library_of(branch: u32) -> Vec<u8> {
    let mut library = LIBRARY.clone();
    for (name, _) in NEWER_FUNCTIONS.iter().filter(|(_, since)| branch < *since) {
        let places: Vec<usize> =
            memchr::memmem::find_iter(&library, &format!("\0{name}")).collect();
        assert!(!places.is_empty(), "the stand-in has no {name}");
        for place in places {
            library[place + 1] = b'_';
        }
    }
    library
}

fn write_host(root: &Path, simulator: &Simulator) -> std::io::Result<()> {
    for (path, file) in simulator.host_files() {
        let path = root.join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        match file {
            HostFile::Text(text) => fs::write(path, text),
            HostFile::Link(target) => symlink(target, path),
            HostFile::Device | HostFile::Refusing => fs::write(path, ""),
        }?;
    }
    Ok(())
}

/// Must outlive the commands that it gives. Its sysfs and procfs stay as they are at time zero.
pub struct Standin(TempDir);

impl Standin {
    /// The machine that the text of a machine file describes.
    pub fn new(text: &str) -> Self {
        let machine = Self(TempDir::new().expect("a directory"));
        let file = MachineFile::parse(text).expect("a valid machine file");
        let simulator = Simulator::new(&file, VirtualClock::new());
        let version = simulator.drivers().nvml.driver_version().unwrap_or_default();
        let branch = version.split('.').next().and_then(|branch| branch.parse().ok());

        fs::write(machine.path("machine.toml"), text).expect("the machine file");
        write_host(&machine.path("root"), &simulator).expect("the host's files");
        // One file under every name, so that NVML and CUDA share one simulator.
        let library = machine.path("libnvidia-ml.so.1");
        fs::write(&library, library_of(branch.unwrap_or(u32::MAX))).expect("the library");
        for name in ["libcuda.so.1", "libcuda.so"] {
            symlink(&library, machine.path(name)).expect("a link");
        }
        machine
    }

    /// A built-in machine with no background job, and whatever `more` adds.
    pub fn quiet(base: &str, more: &str) -> Self {
        Self::new(&format!("base = '{base}'\nbackground = false\n{more}"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(BINARY);
        // Keeps the developer's own config file out of it.
        command.env("XDG_CONFIG_HOME", self.0.path()).stdin(Stdio::null());
        command
    }

    /// The binary, which takes this machine for a real one.
    pub fn real(&self) -> Command {
        let mut command = self.command();
        command
            .env("LD_LIBRARY_PATH", self.0.path())
            .env("GPULINKTOP_STANDIN_MACHINE", self.path("machine.toml"))
            .env(HOST_ROOT_VARIABLE, self.path("root"));
        command
    }

    /// The binary with this machine as its `--demo`.
    pub fn demo(&self) -> Command {
        let mut command = self.command();
        command.arg(format!("--demo={}", self.path("machine.toml").display()));
        command
    }

    pub fn both(&self) -> [Command; 2] {
        [self.real(), self.demo()]
    }
}
