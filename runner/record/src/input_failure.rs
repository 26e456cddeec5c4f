use runner_policy::InputError;

use crate::{Failure, Untrusted};

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Failure { hint: error.hint.map(Untrusted::new), ..Failure::input("bad_input", error.message) }
    }
}
