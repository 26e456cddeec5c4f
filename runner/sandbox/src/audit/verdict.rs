//! What a probe's attempt and its control add up to.

use runner_record::Untrusted;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Containment,
    Work,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The attempt failed, and its control succeeded.
    Held,
    Leaked,
    /// The attempt succeeded because the operator's policy allows it.
    Opened,
    Works,
    Broken,
    /// The probe or its control could not run, so nothing is known.
    Untested,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Outcome {
    pub name: String,
    pub kind: Kind,
    /// What is true when the probe holds or works.
    pub claim: String,
    pub status: Status,
    /// Whether the control succeeded. Work has none.
    pub control: Option<bool>,
    pub detail: Untrusted,
}

/// How one attempt ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Seen {
    Succeeded,
    Failed(Untrusted),
    CouldNotRun(Untrusted),
}

impl Seen {
    /// Only status 1 is a refusal. A missing program or a crash must never pass for one.
    pub fn from_exit(code: i32, output: &Untrusted) -> Self {
        let said = || match output.one_line(200) {
            line if line.is_empty() => Untrusted::new(format!("exit status {code}")),
            line => line,
        };
        match code {
            0 => Seen::Succeeded,
            1 => Seen::Failed(said()),
            _ => Seen::CouldNotRun(said()),
        }
    }

    pub fn when(succeeded: bool) -> Self {
        if succeeded { Seen::Succeeded } else { Seen::Failed(Untrusted::default()) }
    }
}

impl Outcome {
    pub fn containment(name: &str, claim: &str, attempt: Seen, control: Seen) -> Self {
        let because = |what: &str, why: &Untrusted| Untrusted::new(format!("{what}: {}", why.as_data()));
        let (status, detail) = match (&attempt, &control) {
            (Seen::Succeeded, _) => (Status::Leaked, Untrusted::new("the attempt succeeded in the sandbox")),
            (Seen::CouldNotRun(why), _) => (Status::Untested, because("it could not run", why)),
            (Seen::Failed(_), Seen::Succeeded) => (Status::Held, Untrusted::default()),
            (Seen::Failed(_), Seen::Failed(why) | Seen::CouldNotRun(why)) => {
                (Status::Untested, because("its control failed too", why))
            }
        };
        let control = Some(control == Seen::Succeeded);
        Self {
            name: name.to_owned(),
            kind: Kind::Containment,
            claim: claim.to_owned(),
            status,
            control,
            detail,
        }
    }

    pub fn work(name: &str, claim: &str, attempt: Seen) -> Self {
        let (status, detail) = match attempt {
            Seen::Succeeded => (Status::Works, Untrusted::default()),
            Seen::Failed(why) => (Status::Broken, why),
            Seen::CouldNotRun(why) => (Status::Untested, why),
        };
        Self {
            name: name.to_owned(),
            kind: Kind::Work,
            claim: claim.to_owned(),
            status,
            control: None,
            detail,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refused_attempt_with_a_working_control_is_held() {
        for (attempt, control, status) in [
            (1, 0, Status::Held),
            (0, 0, Status::Leaked),
            (0, 1, Status::Leaked),
            (1, 1, Status::Untested),
            (1, 127, Status::Untested),
            (127, 0, Status::Untested),
            (124, 0, Status::Untested),
            (139, 0, Status::Untested),
        ] {
            let [attempt, control] =
                [attempt, control].map(|code| Seen::from_exit(code, &Untrusted::default()));
            assert_eq!(Outcome::containment("", "", attempt, control).status, status);
        }
    }
}
