//! Notices a model that goes round in circles.

use std::hash::{DefaultHasher, Hash, Hasher};

/// A circle may take this many steps, such as edit, test, undo.
const LONGEST_CIRCLE: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Course {
    Moving,
    Warn,
    Stuck,
}

/// A digest of each step's calls and results.
#[derive(Default)]
pub(super) struct Trail(Vec<u64>);

impl Trail {
    pub fn add(&mut self, step: impl Hash, repeats_before_warning: usize) -> Course {
        let mut hasher = DefaultHasher::new();
        step.hash(&mut hasher);
        self.0.push(hasher.finish());

        let rounds = repeats_before_warning.max(2);
        let courses = (1..=LONGEST_CIRCLE).map(|length| {
            let earlier = self.0.iter().rev().skip(length);
            let circling =
                length + self.0.iter().rev().zip(earlier).take_while(|(now, then)| now == then).count();
            match circling.checked_sub(length.saturating_mul(rounds)) {
                Some(0) => Course::Warn,
                Some(beyond) if beyond >= length => Course::Stuck,
                _ => Course::Moving,
            }
        });
        courses.max_by_key(|&course| course as u8).unwrap_or(Course::Moving)
    }

    /// Time has passed on purpose, so the same call may now find something new.
    pub fn forget(&mut self) {
        self.0.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_circle_is_warned_once_and_then_stopped() {
        let table = [
            ("aaaa", "..ws"),
            ("xabababab", "......w.s"),
            ("abcabcabcabc", "........w..s"),
            ("aaabaa", "..w..."),
            ("tatbtctdtetf", "............"),
        ];
        for (steps, expected) in table {
            let mut trail = Trail::default();
            let courses: String =
                steps.chars().map(|step| ['.', 'w', 's'][trail.add(step, 3) as usize]).collect();
            assert_eq!(courses, expected, "{steps}");
        }
    }
}
