//! When repeated runs of a reproduction prove a fix, and when to stop trying.
//!
//! Suppose that the change does nothing, so that both trees fail at one rate. Seven failures on the base beside
//! seven passes on the head then have a chance of at most 4^-7. With as many runs on each tree, the first eleven
//! failures all fall on the base with a chance of at most 2^-11, whenever the runs stop. The sum is below 1/1,000.

use runner_record::event::Repeats;

const STEADY_RUNS: u32 = 7;
const INTERMITTENT_FAILURES: u32 = 11;
/// A reproduction that takes longer may stop at two runs on each tree.
pub const SLOW_MS: u64 = 30_000;
const SLOW_RUNS: u32 = 2;

/// How long a reproduction gets to fail at all, and how long to fail often enough.
const TO_SHOW: Patience = Patience { runs: 40, ms: 60_000 };
const TO_PROVE: Patience = Patience { runs: 400, ms: 600_000 };

struct Patience {
    runs: u32,
    ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    RunBase,
    RunHead,
    Proved,
    NeverFails,
    StillFails,
    TooRare,
}

pub fn proves(seen: &Repeats) -> bool {
    seen.head_failures == 0
        && seen.head_runs >= seen.base_runs
        && (beats_chance(seen) || is_slow_and_steady(seen))
}

/// Without this, a proof rests on the exception for slow reproductions.
pub fn beats_chance(seen: &Repeats) -> bool {
    seen.base_failures
        >= if seen.base_failures == seen.base_runs { STEADY_RUNS } else { INTERMITTENT_FAILURES }
}

fn is_slow_and_steady(seen: &Repeats) -> bool {
    seen.run_ms > SLOW_MS && seen.base_failures == seen.base_runs && seen.base_runs >= SLOW_RUNS
}

/// `elapsed_ms` is the time that the runs so far have taken.
pub fn next(seen: &Repeats, elapsed_ms: u64) -> Next {
    let is_spent = |patience: Patience| {
        seen.base_runs >= patience.runs || seen.base_runs >= SLOW_RUNS && elapsed_ms > patience.ms
    };
    if seen.head_failures > 0 {
        Next::StillFails
    } else if proves(seen) {
        Next::Proved
    } else if seen.base_failures == 0 {
        if is_spent(TO_SHOW) { Next::NeverFails } else { Next::RunBase }
    } else if seen.head_runs < seen.base_runs {
        Next::RunHead
    } else if seen.base_failures < seen.base_runs && is_spent(TO_PROVE) {
        Next::TooRare
    } else {
        Next::RunBase
    }
}

/// How many passes show that a tree lacks the bug, given how often the base failed.
pub fn runs_to_clear(seen: &Repeats) -> u32 {
    if seen.base_failures == seen.base_runs { 1 } else { seen.base_runs }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a proof in which each tree fails at its rate.
    fn trial(random: &mut fastrand::Rng, base: f64, head: f64, run_ms: u64) -> (Next, Repeats) {
        let mut seen = Repeats { run_ms, ..Repeats::default() };
        loop {
            let (runs, failures, rate) =
                match next(&seen, run_ms * u64::from(seen.base_runs + seen.head_runs)) {
                    Next::RunBase => (&mut seen.base_runs, &mut seen.base_failures, base),
                    Next::RunHead => (&mut seen.head_runs, &mut seen.head_failures, head),
                    end => return (end, seen),
                };
            *runs += 1;
            *failures += u32::from(random.f64() < rate);
        }
    }

    fn proved_in(trials: usize, base: f64, head: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        (0..trials).filter(|_| trial(&mut random, base, head, 50).0 == Next::Proved).count()
    }

    #[test]
    fn luck_proves_a_change_that_does_nothing_less_than_once_in_a_thousand() {
        for rate in [0.03, 0.1, 0.3, 0.5, 0.7, 0.9] {
            assert!(proved_in(20_000, rate, rate) < 20, "{rate}");
        }
    }

    #[test]
    fn an_intermittent_bug_is_provable() {
        assert_eq!(proved_in(200, 0.5, 0.0), 200);
        assert!(proved_in(200, 0.1, 0.0) > 190);
    }

    #[test]
    fn a_steady_reproduction_runs_seven_times_a_side_and_a_slow_one_twice() {
        let mut random = fastrand::Rng::with_seed(1);
        for (run_ms, runs) in [(50, 7), (SLOW_MS, 7), (SLOW_MS + 1, 2)] {
            let (end, seen) = trial(&mut random, 1.0, 0.0, run_ms);
            assert_eq!((end, seen.base_runs, seen.head_runs), (Next::Proved, runs, runs));
        }
        assert_eq!(trial(&mut random, 0.0, 0.0, 50).0, Next::NeverFails);
        assert_eq!(trial(&mut random, 1.0, 1.0, 50).0, Next::StillFails);
    }
}
