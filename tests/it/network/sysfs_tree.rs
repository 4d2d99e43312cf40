//! A sysfs tree on disk, written by hand as Linux lays it out, so that it owes nothing to the simulator.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const ERROR_FILES: [&str; 7] = [
    "link_downed",
    "link_error_recovery",
    "symbol_error",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
    "port_rcv_errors",
    "port_xmit_discards",
];

pub struct SysfsTree {
    root: TempDir,
    cards: u8,
}

/// A directory of the tree.
pub struct SysfsFolder(PathBuf);

impl SysfsFolder {
    pub fn set(&self, name: &str, value: impl Display) -> &Self {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().expect("a parent")).expect("a directory");
        fs::write(path, format!("{value}\n")).expect("a file");
        self
    }

    pub fn link(&self, name: &str, target: &str) -> &Self {
        fs::create_dir_all(&self.0).expect("a directory");
        symlink(target, self.0.join(name)).expect("a link");
        self
    }

    pub fn remove(&self, name: &str) -> &Self {
        fs::remove_dir_all(self.0.join(name)).expect("it was there");
        self
    }

    fn below(&self, name: &str) -> Self {
        Self(self.0.join(name))
    }
}

impl SysfsTree {
    pub fn new() -> Self {
        Self { root: TempDir::new().expect("a directory"), cards: 0 }
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn folder(&self, path: &str) -> SysfsFolder {
        SysfsFolder(self.root().join(path))
    }

    /// Gives the card's path below `/sys`.
    fn add_card(&mut self, vendor: &str) -> String {
        self.cards += 1;
        let address = format!("0000:{:02x}:00.0", self.cards);
        let path = format!("devices/pci0000:00/0000:00:{:02x}.0/{address}", self.cards);
        self.folder("sys/bus/pci/devices").link(&address, &format!("../../../{path}"));
        (self.folder(&format!("sys/{path}")).set("vendor", vendor).set("numa_node", 0))
            .set("current_link_speed", "32.0 GT/s PCIe")
            .set("current_link_width", 16);
        path
    }

    fn add_to_class(&self, class: &str, parent: &str, name: &str) -> SysfsFolder {
        let path = format!("{parent}/{class}/{name}");
        self.folder(&format!("sys/class/{class}")).link(name, &format!("../../{path}"));
        self.folder(&format!("sys/{path}"))
    }

    /// Adds an active port without counters, and gives its directory.
    pub fn bare_rdma(&mut self, name: &str, vendor: &str, link_layer: &str) -> SysfsFolder {
        let card = self.add_card(vendor);
        let device = self.add_to_class("infiniband", &card, name);
        device.set("board_id", "MT_0000000838").set("node_type", "1: CA");
        let port = device.below("ports/1");
        port.set("state", "4: ACTIVE").set("link_layer", link_layer);
        port.set("rate", "400 Gb/sec (4X NDR)");
        port
    }

    pub fn infiniband(&mut self, name: &str) -> SysfsFolder {
        let port = self.bare_rdma(name, "0x15b3", "InfiniBand");
        for counter in ERROR_FILES.iter().chain(&["port_rcv_data", "port_xmit_data"]) {
            port.set(&format!("counters/{counter}"), 0);
        }
        port.set("counters/port_xmit_wait", 0);
        port
    }

    pub fn ethernet(&mut self, name: &str) -> SysfsFolder {
        let card = self.add_card("0x8086");
        self.interface(&card, name, 1)
    }

    pub fn software_interface(&self, name: &str, hardware_type: u32) -> SysfsFolder {
        self.interface("devices/virtual", name, hardware_type)
    }

    fn interface(&self, parent: &str, name: &str, hardware_type: u32) -> SysfsFolder {
        let interface = self.add_to_class("net", parent, name);
        interface.set("type", hardware_type).set("operstate", "up").set("speed", 25_000);
        interface.set("statistics/rx_bytes", 0).set("statistics/tx_bytes", 0);
        interface
    }
}
