//! The dashboard's tabs, and the panes of the Links tab.

use super::layout::cycled;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Traffic,
    Links,
    Memory,
    Lab,
    Doctor,
    Job,
}

impl Tab {
    pub const ALL: [Self; 6] =
        [Self::Traffic, Self::Links, Self::Memory, Self::Lab, Self::Doctor, Self::Job];

    /// The digit that shows it.
    pub fn number(self) -> usize {
        self as usize + 1
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Traffic => "Traffic",
            Self::Links => "Links",
            Self::Memory => "Memory",
            Self::Lab => "Lab",
            Self::Doctor => "Doctor",
            Self::Job => "Job",
        }
    }

    pub fn cycled(self, by: isize) -> Self {
        Self::ALL[cycled(self as usize, by, Self::ALL.len())]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinksPane {
    #[default]
    Overview,
    Links,
    Routes,
    Heat,
    Tree,
    Network,
}

impl LinksPane {
    pub const ALL: [Self; 6] =
        [Self::Overview, Self::Links, Self::Routes, Self::Heat, Self::Tree, Self::Network];

    pub fn name(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Links => "One GPU",
            Self::Routes => "Routes",
            Self::Heat => "Between GPUs",
            Self::Tree => "PCIe tree",
            Self::Network => "Network",
        }
    }

    pub fn cycled(self, by: isize) -> Self {
        Self::ALL[cycled(self as usize, by, Self::ALL.len())]
    }
}
