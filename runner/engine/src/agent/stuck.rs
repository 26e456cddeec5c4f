//! Detects a model that is stuck in a loop of the same calls and results.

use std::hash::{DefaultHasher, Hash, Hasher};

/// A loop may take this many turns, such as edit, test, undo.
const LONGEST_LOOP: usize = 4;

/// What to do about the turns so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Repetition {
    None,
    Warn,
    Stuck,
}

/// Keeps a digest of each turn's calls and results.
#[derive(Default)]
pub(super) struct LoopDetector(Vec<u64>);

impl LoopDetector {
    pub fn add(&mut self, turn: impl Hash, repeats_before_warning: usize) -> Repetition {
        let mut hasher = DefaultHasher::new();
        turn.hash(&mut hasher);
        self.0.push(hasher.finish());

        let rounds = repeats_before_warning.max(2);
        let repetitions = (1..=LONGEST_LOOP).map(|length| {
            let earlier = self.0.iter().rev().skip(length);
            let looping =
                length + self.0.iter().rev().zip(earlier).take_while(|(now, then)| now == then).count();
            match looping.checked_sub(length.saturating_mul(rounds)) {
                Some(0) => Repetition::Warn,
                Some(beyond) if beyond >= length => Repetition::Stuck,
                _ => Repetition::None,
            }
        });
        repetitions.max_by_key(|&repetition| repetition as u8).unwrap_or(Repetition::None)
    }

    /// Time has passed on purpose, so the same call may now find something new.
    pub fn reset(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_warned_once_and_then_stopped() {
        let table = [
            ("aaaa", "..ws"),
            ("xabababab", "......w.s"),
            ("abcabcabcabc", "........w..s"),
            ("aaabaa", "..w..."),
            ("tatbtctdtetf", "............"),
        ];
        for (turns, expected) in table {
            let mut loop_detector = LoopDetector::default();
            let repetitions: String =
                turns.chars().map(|turn| ['.', 'w', 's'][loop_detector.add(turn, 3) as usize]).collect();
            assert_eq!(repetitions, expected, "{turns}");
        }
    }
}
