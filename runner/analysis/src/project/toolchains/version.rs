//! Numeric versions, and ranges of them as npm, pip and Poetry write them.

use std::fmt;

use regex::regex;

type Numbers = [u32; 3];

const END: Numbers = [u32::MAX; 3];
const MAX_ALTERNATIVES: usize = 16;

/// One to three numbers. With fewer than three, it also stands for the line of releases that start with them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    numbers: Numbers,
    parts: usize,
}

impl Version {
    /// The first one in `text`, such as a program's answer to `--version`.
    pub fn find(text: &str) -> Option<Self> {
        let found = regex!(r"[0-9]+(\.[0-9]+){0,2}").find(text)?.as_str();
        let mut version = Self { numbers: [0; 3], parts: 0 };
        for number in found.split('.') {
            version.numbers[version.parts] = number.parse::<u16>().ok()?.into();
            version.parts += 1;
        }
        Some(version)
    }

    /// With at most this many numbers.
    pub(super) fn cut(self, parts: usize) -> Self {
        let parts = parts.clamp(1, self.parts);
        Self { numbers: std::array::from_fn(|at| if at < parts { self.numbers[at] } else { 0 }), parts }
    }

    pub(super) fn distance(self, other: Self) -> Numbers {
        std::array::from_fn(|at| self.numbers[at].abs_diff(other.numbers[at]))
    }

    /// Where its line ends.
    fn next(self) -> Numbers {
        std::array::from_fn(|at| self.numbers[at] + u32::from(at + 1 == self.parts))
    }

    fn at(numbers: Numbers) -> Self {
        Self { numbers, parts: numbers.iter().rposition(|number| *number > 0).map_or(1, |at| at + 1) }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let numbers: Vec<_> = self.numbers[..self.parts].iter().map(u32::to_string).collect();
        formatter.write_str(&numbers.join("."))
    }
}

/// Intervals, each with its start and without its end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Range(Vec<(Numbers, Numbers)>);

impl Range {
    pub fn any() -> Self {
        Self(vec![([0; 3], END)])
    }

    /// From the start of one line to the end of another.
    pub(super) fn lines(first: Version, last: Version) -> Self {
        Self(vec![(first.numbers, last.next())])
    }

    pub(super) fn at_most(line: Version) -> Self {
        Self(vec![([0; 3], line.next())])
    }

    pub(crate) fn at_least(version: Version) -> Self {
        Self(vec![(version.numbers, END)])
    }

    /// `None` for anything but numbers and operators. What `!=` leaves out stays in.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let bound = regex!(
            r"(===?|[<>~!]=|~>|[<>=^~])?\s*v?([0-9]+(?:\.[0-9]+){0,2})(?:\.[xX*])*(?:-?(?:a|b|rc|0)[0-9]*)?"
        );
        let mut intervals = Vec::new();
        for alternative in text.split("||").take(MAX_ALTERNATIVES) {
            let alternative = regex!(r"^\s*(\S+)\s+-\s+(\S+)\s*$").replace(alternative, ">=$1 <=$2");
            if !bound.replace_all(&alternative, "").chars().all(|c| c == ',' || c.is_whitespace()) {
                return None;
            }
            let (mut start, mut end) = ([0; 3], END);
            for found in bound.captures_iter(&alternative) {
                let version = Version::find(&found[2])?;
                let (from, to) = match found.get(1).map_or("", |operator| operator.as_str()) {
                    ">=" => (version.numbers, END),
                    ">" => (Version { parts: 3, ..version }.next(), END),
                    "<" => ([0; 3], version.numbers),
                    "<=" => ([0; 3], version.next()),
                    "!=" => continue,
                    "^" => (version.numbers, version.cut(1).next()),
                    "~" => (version.numbers, version.cut(2).next()),
                    "~=" | "~>" => (version.numbers, version.cut(version.parts - 1).next()),
                    _ => (version.numbers, version.next()),
                };
                (start, end) = (start.max(from), end.min(to));
            }
            intervals.extend((start < end).then_some((start, end)));
        }
        (!intervals.is_empty()).then_some(Self(intervals))
    }

    /// `None` if they share no version.
    pub(super) fn and(&self, other: &Self) -> Option<Self> {
        let pairs =
            self.0.iter().flat_map(|one| other.0.iter().map(|two| (one.0.max(two.0), one.1.min(two.1))));
        let shared: Vec<_> = pairs.filter(|(start, end)| start < end).take(MAX_ALTERNATIVES).collect();
        (!shared.is_empty()).then_some(Self(shared))
    }

    /// Whether it holds this version, or some release of this line.
    pub fn admits(&self, version: Version) -> bool {
        self.and(&Self::lines(version, version)).is_some()
    }

    pub(super) fn is_endless(&self) -> bool {
        self.0.iter().any(|(_, end)| *end == END)
    }

    /// The first and the last line of each interval, as far as its bounds name them.
    pub(super) fn edges(&self, parts: usize) -> impl Iterator<Item = Version> {
        let line = move |numbers| Version { numbers, parts: 3 }.cut(parts);
        let edges = self.0.iter().flat_map(move |&(start, end)| {
            let mut before = line(end);
            before.numbers[parts - 1] = before.numbers[parts - 1].saturating_sub(1);
            let last = (end != END).then_some([line(end), before]);
            (start != [0; 3]).then(|| line(start)).into_iter().chain(last.into_iter().flatten())
        });
        edges.filter(|line| self.admits(*line))
    }
}

/// As conda reads it, and empty for any version.
impl fmt::Display for Range {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let interval = |&(start, end): &(Numbers, Numbers)| {
            let start = (start != [0; 3]).then(|| format!(">={}", Version::at(start)));
            let end = (end != END).then(|| format!("<{}", Version::at(end)));
            start.into_iter().chain(end).collect::<Vec<_>>().join(",")
        };
        let intervals: Vec<_> = self.0.iter().map(interval).collect();
        match intervals.iter().any(String::is_empty) {
            true => Ok(()),
            false => formatter.write_str(&intervals.join("|")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_read_as_their_tools_mean_them() {
        for (text, meant) in [
            (">=24", ">=24"),
            ("^20.19.0 || >= 22.12", ">=20.19,<21|>=22.12"),
            ("18.x", ">=18,<19"),
            ("16 - 20", ">=16,<21"),
            ("~1.22.3", ">=1.22.3,<1.23"),
            (">=3.8, <3.11, !=3.9.1", ">=3.8,<3.11"),
            ("~=3.9", ">=3.9,<4"),
            ("~=3.9.2", ">=3.9.2,<3.10"),
            ("==3.12.*", ">=3.12,<3.13"),
            (">=3.9.0rc1", ">=3.9"),
            (">=14.0.0-0", ">=14"),
        ] {
            assert_eq!(Range::parse(text).unwrap().to_string(), meant, "{text}");
        }
        for text in
            ["*", "latest", ">=3; rm -r x", "channel::20", "https://example.com/20", ">=5 <4", "99999999999"]
        {
            assert_eq!(Range::parse(text), None, "{text}");
        }
    }
}
