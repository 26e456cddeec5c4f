//! The operator's package-manager settings, split into what a sandbox may see and what stays on the host.

mod areas;
pub mod cargo;
pub mod conda;
pub mod go;
mod layout;
mod location;
pub mod maven;
pub mod npm;
mod operator;
pub mod pip;
mod settings;
#[cfg(test)]
mod tests;

pub use location::Location;
pub use operator::Operator;
use operator::{basic, read, read_toml};
use runner_analysis::project::PackageClient;
use settings::Index;
pub use settings::Mirrors;

impl Mirrors {
    pub fn of(client: PackageClient, operator: Operator) -> Self {
        match client {
            PackageClient::Cargo => cargo::mirrors(operator),
            PackageClient::Conda => conda::mirrors(operator),
            PackageClient::Go => go::mirrors(operator),
            PackageClient::Maven => maven::mirrors(operator),
            PackageClient::Npm => npm::mirrors(operator),
            PackageClient::Pip => pip::mirrors(operator),
        }
    }
}
