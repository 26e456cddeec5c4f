//! The part of a job's log that matters.

use regex::regex;
use runner_record::Untrusted;
use runner_record::text::without_escapes;

const MAX_STEPS: usize = 4;
const TAIL_LINES: usize = 80;
const MAX_EARLIER_ERRORS: usize = 12;
const LINES_AFTER_ERROR: usize = 6;
const MAX_LINE_BYTES: usize = 400;
const MAX_BYTES: usize = 12_000;

/// Each failed step's command, its first errors and its last lines, without time stamps or colours.
pub(super) fn excerpt(log: &Untrusted) -> String {
    let time_stamp = regex!(r"(?m)^\u{FEFF}?[0-9]{4}-[0-9-]+T[0-9:.]+Z ?");
    let log = without_escapes(log.as_data());
    let log = time_stamp.replace_all(&log, "");
    let lines: Vec<_> = log.lines().collect();
    // A step that may fail ends with the same line as the one that failed the job.
    let ends = (1..=lines.len()).filter(|&end| lines[end - 1].starts_with("##[error]Process completed"));
    let mut ends: Vec<_> = ends.take(MAX_STEPS).collect();
    if ends.is_empty() {
        ends.push(
            lines.iter().rposition(|line| line.starts_with("##[error]")).map_or(lines.len(), |at| at + 1),
        );
    }
    let step = |&end: &usize| {
        let start = lines[..end].iter().rposition(|line| line.starts_with("##[group]Run ")).unwrap_or(0);
        of_step(&lines[start..end]).clipped(MAX_BYTES / ends.len()).as_data().to_owned()
    };
    ends.iter().map(step).collect::<Vec<_>>().join("\n")
}

fn of_step(step: &[&str]) -> Untrusted {
    let tail = step.len().saturating_sub(TAIL_LINES);
    let mut wanted: Vec<_> = (0..step.len()).map(|index| index == 0 || index >= tail).collect();
    let error = regex!(
        r"(?-u:\b)(FAIL(ED)?|ERROR|Traceback|panicked|not ok)(?-u:\b)|[Ee]rror(\[\w+\])?:|##\[error\]"
    );
    for index in (0..tail).filter(|&index| error.is_match(step[index])).take(MAX_EARLIER_ERRORS) {
        wanted[index.saturating_sub(2)..=index + LINES_AFTER_ERROR].fill(true);
    }
    let mut text = String::new();
    for (index, line) in step.iter().enumerate() {
        if wanted[index] {
            text.extend([&line[..line.floor_char_boundary(MAX_LINE_BYTES)], "\n"]);
        } else if wanted[index - 1] {
            text += "[… lines cut …]\n";
        }
    }
    Untrusted::new(text.trim_end())
}

/// A test that fails is ours to look at, whatever it says of the network.
pub(super) fn blames_infrastructure(excerpt: &str) -> bool {
    let fault = regex!(
        r"(?i)runner has received a shutdown signal|lost communication with the server|not acquired by runner|no space left on device|could not resolve host|temporary failure (in name resolution|resolving)|failed to download action|tls handshake timeout|connection (reset by peer|timed out)|(?-u:\b)(ECONNRESET|ETIMEDOUT|EAI_AGAIN)(?-u:\b)|toomanyrequests|rate limit exceeded|(?-u:\b)(429 too many requests|502 bad gateway|503 service (temporarily )?unavailable|504 gateway time-?out)|hash sum mismatch"
    );
    let verdict_on_code = regex!(
        r"(?m)(?-u:\b)FAIL(ED)?(?-u:\b)|Assertion|panicked at|^not ok |error\[E[0-9]|(?-u:\b)[1-9][0-9]* (failed|failing)(?-u:\b)"
    );
    fault.is_match(excerpt) && !verdict_on_code.is_match(excerpt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_failed_step_is_kept_and_the_rest_is_not() {
        let chatter = "compiling\n".repeat(5000);
        let log = format!(
            "##[group]Run install\nerror: retrying\n##[group]Run make test\n{chatter}\x1b[31mFAIL\x1b[0m: test_sum\nwanted 3\n\
             {chatter}1 failed\n##[error]Process completed with exit code 1.\nPost job cleanup.\n"
        );
        let stamped: String =
            log.lines().map(|line| format!("2026-01-02T03:04:05.6789012Z {line}\r\n")).collect();
        let excerpt = excerpt(&Untrusted::new(stamped));
        assert!(excerpt.starts_with("##[group]Run make test\n[… lines cut …]\n"), "{excerpt}");
        assert!(excerpt.contains("\nFAIL: test_sum\nwanted 3\n") && excerpt.ends_with("exit code 1."));
        assert!(excerpt.len() < 2000 && !excerpt.contains("retrying"));
    }

    #[test]
    fn a_step_that_may_fail_does_not_stand_for_the_one_that_did() {
        let step = |name, said| {
            format!("##[group]Run {name}\n{said}\n##[error]Process completed with exit code 1.\n")
        };
        let excerpt =
            excerpt(&Untrusted::new(step("upload", "Could not resolve host") + &step("test", "1 failed")));
        assert!(excerpt.contains("1 failed") && !blames_infrastructure(&excerpt), "{excerpt}");
    }

    #[test]
    fn any_text_gives_a_bounded_excerpt() {
        assert_eq!(excerpt(&Untrusted::default()), "");
        assert!(
            excerpt(&Untrusted::new(format!("ERROR {}\n", "€".repeat(9000)).repeat(200))).len()
                < MAX_BYTES + 100
        );
    }

    #[test]
    fn a_network_fault_is_a_flake_unless_a_test_failed() {
        assert!(blames_infrastructure("curl: (6) Could not resolve host: example.com"));
        assert!(!blames_infrastructure("FAILED test_retry - Connection reset by peer"));
        assert!(!blames_infrastructure("src/a.c:3: unused variable"));
    }
}
