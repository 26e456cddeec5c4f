//! Which model plays each role.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use runner_record::event::{Role, word};
use runner_record::{Failure, ReasonCode};
use runner_remote::model::Model;

pub struct RoleModels {
    /// A role with no model of its own uses that of `Role::Implement`.
    by_role: BTreeMap<Role, Arc<dyn Model>>,
    /// Takes a task over from its start when the role's model fails.
    pub(super) fallback: Option<Arc<dyn Model>>,
    failed: Mutex<BTreeSet<String>>,
}

impl RoleModels {
    pub fn new(by_role: BTreeMap<Role, Arc<dyn Model>>, fallback: Option<Arc<dyn Model>>) -> Self {
        Self { by_role, fallback, failed: Mutex::default() }
    }

    pub(super) fn for_role(&self, role: Role) -> Result<Arc<dyn Model>, Failure> {
        let own = self.by_role.get(&role).or_else(|| self.by_role.get(&Role::Implement));
        let own = own.ok_or_else(|| {
            Failure::input(ReasonCode::NoModel, format!("the {} role has no model", word(role)))
        })?;
        Ok(self.fallback.as_ref().filter(|_| self.failed.lock().contains(own.name())).unwrap_or(own).clone())
    }

    /// Later roles go straight to the fallback, rather than wait for this model to fail again.
    pub(super) fn mark_failed(&self, model: &dyn Model) {
        self.failed.lock().insert(model.name().to_owned());
    }
}
