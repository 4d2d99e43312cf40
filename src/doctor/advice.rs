//! Next steps that depend on the machine. Nobody reseats a module or a soldered chip, and a guest
//! can change nothing on its host.

use crate::model::Gpu;
use crate::model::facts::Mounting;
use crate::sample::HostInfo;

pub const ASK_THE_HOST: &str = "This cannot be mended from inside a virtual machine: send this report to whoever runs the host.";

/// What to do about a PCIe link that is slow or has errors.
pub fn for_pcie_link(mounting: Mounting) -> &'static str {
    match mounting {
        Mounting::Slot => {
            "Reseat the card and any riser, and check the slot's link speed and bifurcation in the \
             firmware."
        }
        Mounting::Baseboard => {
            "Power-cycle the node. If that does not help, have the vendor check the baseboard and \
             its retimers."
        }
        Mounting::Soldered => {
            "Try it on mains power and with the latest firmware. A soldered GPU has only the lanes \
             that its board wires."
        }
        Mounting::Tunnel => "Try another Thunderbolt or USB4 cable and port, with no hub between.",
        Mounting::Guest => ASK_THE_HOST,
    }
}

/// The same, with the command that shows what the GPU's link can do and what it does.
pub fn for_slow_pcie_link(gpu: &Gpu) -> String {
    let device = gpu.info.bus_id.as_ref().map(|bus| format!(" -s {bus}")).unwrap_or_default();
    format!("{} `sudo lspci -vv{device}` shows LnkCap and LnkSta.", for_pcie_link(gpu.mounting))
}

/// What to do about NVLinks that are down or have errors.
pub fn for_nvlink(mounting: Mounting, is_direct: bool) -> &'static str {
    match mounting {
        Mounting::Guest => ASK_THE_HOST,
        Mounting::Slot if is_direct => {
            "With the power off, reseat the bridges, and check that every one is fitted."
        }
        _ if is_direct => {
            "Read `dmesg`, then power-cycle the node. If that does not help, it needs a repair."
        }
        _ => {
            "Read /var/log/fabricmanager.log and `dmesg`, then power-cycle the node. If that does \
             not help, it needs a repair."
        }
    }
}

pub fn for_lost_gpu(mounting: Mounting) -> &'static str {
    match mounting {
        Mounting::Slot => {
            "Read `dmesg` for Xid 79, drain the node and power-cycle it. If it recurs, check the \
             card's power cables, riser and cooling."
        }
        Mounting::Baseboard => {
            "Read `dmesg` for Xid 79, drain the node and power-cycle it. If it recurs, send the \
             vendor the output of `nvidia-bug-report.sh`."
        }
        Mounting::Soldered => "Read `dmesg` for Xid 79, then turn the machine off and on again.",
        Mounting::Tunnel => "Check the dock's cable and its power, then reboot.",
        Mounting::Guest => ASK_THE_HOST,
    }
}

pub fn for_heat(mounting: Mounting) -> &'static str {
    match mounting {
        Mounting::Slot | Mounting::Tunnel => {
            "Check the card's fans and the air around it, and clear any dust."
        }
        Mounting::Baseboard => {
            "Check the node's fans or coolant, and the temperature at its inlet."
        }
        Mounting::Soldered => {
            "Small machines often slow down like this. Keep the vents clear, and try a faster fan \
             setting."
        }
        Mounting::Guest => ASK_THE_HOST,
    }
}

/// Gives the advice for bare metal, unless this is a guest that could not follow it.
pub fn on_the_host<'a>(host: &HostInfo, advice: &'a str) -> &'a str {
    if host.virtual_machine { ASK_THE_HOST } else { advice }
}

/// A sentence of evidence for findings that the IOMMU may explain.
pub fn iommu_remark(host: &HostInfo) -> &'static str {
    if host.iommu { " The IOMMU is on." } else { "" }
}
