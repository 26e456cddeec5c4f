//! What a project says of itself outside its manifests: CI files, task runners and commit hooks.

pub mod ci;
pub mod pre_commit;
mod tasks;
mod yaml;

pub use tasks::TaskFile;

pub fn reads(path: &str) -> bool {
    ci::reads(path) || tasks::reads(path) || path == pre_commit::FILE
}
