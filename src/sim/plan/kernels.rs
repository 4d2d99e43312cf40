//! What running kernels ask of a GPU.

use std::ops::{Add, Mul, Sub};

use crate::sample::keywords;

keywords! {
    pub enum KernelKind {
        Mixed = "mixed",
        Products = "products",
        Tiny = "tiny",
        Waiting = "waiting",
    }
}

/// Each field is a share from 0 to 1. A load times a number of seconds gives GPM's running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KernelLoad {
    /// Any kernel runs for this share of the time.
    pub running: f64,
    /// This share of the multiprocessors holds a kernel.
    pub resident: f64,
    /// The busiest arithmetic unit works for this share of the time.
    pub arithmetic: f64,
}

impl KernelKind {
    /// Returns the load while such kernels run back to back, as measured on an H200.
    pub fn load(self) -> KernelLoad {
        match self {
            Self::Mixed => KernelLoad { running: 1.0, resident: 0.88, arithmetic: 0.32 },
            Self::Products => KernelLoad { running: 1.0, resident: 0.96, arithmetic: 0.93 },
            Self::Tiny => KernelLoad { running: 1.0, resident: 0.005, arithmetic: 0.0 },
            Self::Waiting => KernelLoad { running: 1.0, resident: 1.0, arithmetic: 0.002 },
        }
    }

    /// Returns the share of the memory's peak rate that such kernels use while they run.
    pub fn vram_share(self) -> f64 {
        match self {
            Self::Mixed => 0.3,
            Self::Products => 0.16,
            Self::Tiny | Self::Waiting => 0.0,
        }
    }
}

impl KernelLoad {
    /// Kernels of several programs take turns, so together they run for no more than all the time.
    pub fn beside(self, other: Self) -> Self {
        let sum = self + other;
        sum * sum.running.max(1.0).recip()
    }
}

impl Add for KernelLoad {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            running: self.running + other.running,
            resident: self.resident + other.resident,
            arithmetic: self.arithmetic + other.arithmetic,
        }
    }
}

impl Sub for KernelLoad {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + other * -1.0
    }
}

impl Mul<f64> for KernelLoad {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self {
            running: self.running * factor,
            resident: self.resident * factor,
            arithmetic: self.arithmetic * factor,
        }
    }
}
