use runner_policy::InputError;

use crate::{Failure, ReasonCode, Untrusted};

impl From<InputError> for Failure {
    fn from(error: InputError) -> Self {
        Failure {
            hint: error.hint.map(Untrusted::new),
            ..Failure::input(ReasonCode::BadInput, error.message)
        }
    }
}
