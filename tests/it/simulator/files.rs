//! Machine files as people write them, and as they get them wrong.

use gpulinktop::driver::nvml::Label;
use gpulinktop::sample::{BusId, GpuId};
use gpulinktop::sim::MachineFile;

use super::bare_machine::BareMachine;

#[test]
fn mistakes_are_refused_with_their_line() {
    for (text, line, reason) in [
        ("", 1, "give `base`"),
        ("\nbase = 'h900'", 2, "--demo=list"),
        ("base = 'gh200'; [gpu]; colour = 'green'", 3, "unknown field `colour`"),
        ("base = 'gh200'; [gpu]; count = 129", 3, "from 1 to 128"),
        ("base = 'gh200'; [gpu]; memory = 80", 3, "string"),
        ("base = 'gh200'; [pcie]; slot = 'gen9 x3'", 3, "not a PCIe link"),
        ("base = 'gh200'; [host]; cuda-order = [0, 0]", 3, "listed twice"),
        ("base = 'pcie-16'; [pcie]; nodes = [0, 2]", 3, "from 0 to 1"),
        ("base = 'hgx-b200'; [pcie]; nodes = [0, 1, 0, 1, 0, 1, 0, 1]", 3, "under one switch"),
        ("base = 'a100-nv4'; [nvlink]; all-pairs = 5", 3, "would need 15 links"),
        ("base = 'rtx4090-x8'; [nvlink]; bridges = 1", 3, "has 0 to use"),
        ("base = 'h100-nvl'; [nvlink]; mesh = [[0, 2], [1, 0]]", 3, "which has 1 back"),
        ("base = 'h100-nvl'; [nvlink]; mesh = [[1, 0], [0, 0]]", 3, "linked to itself"),
        ("base = 'h100-nvl'; [nvlink]; bridges = 2; switches = [2]", 4, "only one of"),
        ("\nbase = 'dgx1-v100'; [gpu]; count = 4", 2, "4 rows of 4"),
        ("base = 'gh200'; [[fault]]; kind = 'gremlins'", 3, "not one of slow-link"),
        ("base = 'gh200'; [[fault]]; gpus = [0]", 2, "needs a `kind`"),
        ("base = 'gh200'; [[fault]]; kind = 'slow-link'", 3, "needs a `link`"),
        ("base = 'gh200'; [[fault]]; kind = 'lost-gpu'; gpus = [1]", 4, "no GPU 1"),
        ("base = 'gh200'; [[fault]]; kind = 'lost-gpu'; rate = '1GB/s'", 4, "has no `rate`"),
        ("base = 'gh200'; [[fault]]; kind = 'xid'; code = 1; every = '0s'", 5, "above zero"),
        ("base = 'gh200'; [[fault]]; kind = 'links-down'", 3, "a machine with NVLink"),
        ("base = 'gh200'; [[job]]; memory = '1TiB'", 2, "which has"),
        ("base = 'gh200'; [[job]]; pid = 9; [[job]]; pid = 9", 5, "another job"),
        ("base = 'gh200'; [[job]]; after = '2s'; until = '1s'", 4, "later than"),
        ("base = 'gh200'; [[job]]; traffic = [; {from='0', to='1', rate='1GB/s'}]", 4, "GPU 1"),
        ("base = 'gh200'; [[job]]; step = []", 3, "from 1 to 16 phases"),
        ("base = 'gh200'; [[job]]; step = [; {in='1GB/s'}]", 4, "missing field `time`"),
        ("base = 'gh200'; [[job]]; step = [; {time='0s'}]", 4, "from 1ms to 10s"),
        ("base = 'gh200'; [[job]]; step = [; {time='11s'}]", 4, "from 1ms to 10s"),
        ("base = 'gh200'; [[job]]; step = [; {time='1s', kernels='big'}]", 4, "one of mixed"),
        ("base = 'gh200'; [[job]]; step = [; {time='1s', busy=5}]", 4, "give those too"),
        ("base = 'gh200'; [[job]]; step = [{time='1s', kernels='tiny', busy=101}]", 3, "to 100"),
        ("base = 'gh200'; [[job]]; step = [{time='1s'}]; utilization = 5", 4, "follows from"),
    ] {
        // Each "; " in a case stands for a new line.
        let error = MachineFile::parse(&text.replace("; ", "\n")).unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("line {line}: ")) && error.contains(reason),
            "{text}\n{error}"
        );
    }
}

#[test]
fn the_jobs_with_steps_are_limited() {
    let jobs = "[[job]]\nstep = [{ time = '1s' }]\n".repeat(129);
    let error = MachineFile::parse(&format!("base = 'gh200'\n{jobs}")).unwrap_err().to_string();
    assert_eq!(error, "line 258: at most 128 jobs can have a `step`");
}

#[test]
fn a_file_from_windows_in_any_letter_case_is_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "\u{feff}Description = 'Mine'\r\nBASE = 'HGX_H100'\r\n[[Fault]]\r\nKind = 'Slow_Link'\r\nlink = 'Gen3 X8'\r\n";
    std::fs::write(&file, text).unwrap();
    assert_eq!(MachineFile::load(file.path().to_str().unwrap()).unwrap().description(), "Mine");
    assert!(MachineFile::load("DGX-A100").is_ok());
    assert!(MachineFile::load("dgx-a1000").unwrap_err().to_string().contains("--demo=list"));
}

#[test]
fn the_largest_machine_has_distinct_addresses_that_sysfs_knows() {
    for per_switch in [0, 1, 16] {
        let text = format!(
            "[gpu]\ncount = 128\n[pcie]\ngpus-per-switch = {per_switch}\nshared-host-bridge = true"
        );
        let bare = BareMachine::new("hgx-h100", &text);
        let from_nvml: Vec<String> = (0..128).map(|gpu| nvml_bus_id(&bare, GpuId(gpu))).collect();
        assert_eq!(from_nvml, gpus_in_sysfs(&bare));
    }
}

fn nvml_bus_id(bare: &BareMachine, gpu: GpuId) -> String {
    let label = bare.nvml.label(gpu, Label::BusId).expect("the GPU answers");
    BusId::parse(&label).expect("a bus id").to_string()
}

fn gpus_in_sysfs(bare: &BareMachine) -> Vec<String> {
    let mut devices = bare.host.list("/sys/bus/pci/devices");
    devices.retain(|device| {
        let class = bare.host.read(&format!("/sys/bus/pci/devices/{device}/class"));
        class.expect("every device has a class") == "0x030200\n"
    });
    devices
}

const REFERENCE: &str = include_str!("../../../docs/machines.md");

#[test]
fn the_examples_in_the_reference_work() {
    for example in REFERENCE.split("```toml\n").skip(1) {
        let example = example.split("```").next().unwrap();
        let base = if example.contains("base =") { "" } else { "base = 'hgx-h100'\n" };
        MachineFile::parse(&format!("{base}{example}")).unwrap();
    }
}

#[test]
fn the_reference_names_every_key_fault_and_model() {
    let tables = ["", "[gpu]", "[host]", "[pcie]", "[nvlink]", "[[fault]]", "[[job]]"];
    let unknown_keys = tables.map(|table| format!("{table}\nx = 1"));
    let unknown_values = [
        "[[job]]\nstep = [{ x = 1 }]",
        "[[job]]\nstep = [{ kernels = 'x' }]",
        "[[fault]]\nkind = 'x'",
        "[gpu]\nmodel = 'x'",
    ];
    for text in unknown_keys.iter().map(String::as_str).chain(unknown_values) {
        // A refusal lists what is allowed, so it gives the list to check against.
        let error = MachineFile::parse(text).unwrap_err().to_string();
        let (_, allowed) = error.split_once("one of ").unwrap();
        for word in allowed.split(", ").map(|word| word.trim_matches('`')) {
            let is_named = REFERENCE.contains(&format!("`{word}`"))
                || REFERENCE.contains(&format!("[{word}]"));
            assert!(is_named, "{word}");
        }
    }
}
