//! Accessors that the launchers will provide. No launcher can be made until they do.
#![allow(dead_code)]

use runner_sandbox::egress::{Egress, Gateway};

pub(super) trait Pending {
    fn settings(&self) -> &runner_sandbox::Settings {
        unreachable!()
    }
    fn egress(&self) -> &Egress {
        unreachable!()
    }
    fn gateway(&self) -> &Gateway {
        unreachable!()
    }
}

impl Pending for runner_sandbox::Launcher {}
impl Pending for runner_sandbox::Sandbox {}
