//! A file of the simulated host.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostFile {
    Text(String),
    Link(String),
    Device,
    /// Reading it fails with EINVAL.
    Refusing,
}
