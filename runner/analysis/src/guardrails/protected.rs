//! Paths that the policy keeps from the model.

use super::change::{first_difference, text};
use super::{Breach, FileEdit, Inspection};

pub fn check(edit: &FileEdit, inspection: &Inspection) -> Vec<Breach> {
    let reason = inspection.policy.patch.protects(&edit.path).filter(|_| edit.new != edit.original);
    let line = || first_difference(&text(&edit.original), &text(&edit.new));
    reason
        .map(|reason| Breach::new(line(), format!("touches a protected path: {reason}")))
        .into_iter()
        .collect()
}
