//! A bug report as text: the first line is its title.

use std::path::Path;

use runner_policy::input;
use runner_record::event::BugReport;
use runner_record::{Failure, ReasonCode, Untrusted};

const MAX_BYTES: u64 = 4 << 20;

pub fn read_report(path: &Path) -> Result<BugReport, Failure> {
    let report = report_from_text(&input::read_text(path, MAX_BYTES)?);
    if report.title.is_empty() {
        return Err(Failure::input(ReasonCode::EmptyReport, format!("{} is empty", path.display()))
            .hint("put the title on the first line, and what went wrong below it"));
    }
    Ok(report)
}

/// Blank lines may come first, and the title may be a Markdown heading of either kind.
pub fn report_from_text(text: &str) -> BugReport {
    let text = text.trim();
    let (title, body) = text.split_once('\n').unwrap_or((text, ""));
    let title = title.trim();
    let heading = title
        .strip_prefix('#')
        .and_then(|rest| rest.trim_start_matches('#').strip_prefix(char::is_whitespace));
    let title =
        heading.map_or(title, |heading| heading.trim_end_matches('#').strip_suffix(' ').unwrap_or(heading));
    // As `gh issue view` writes it to a file.
    let title = title.strip_prefix("title:\t").unwrap_or(title);
    let (second, rest) = body.split_once('\n').unwrap_or((body, ""));
    let underlines = |mark| second.len() > 1 && second.trim_end().chars().all(|c| c == mark);
    let body = if underlines('=') || underlines('-') { rest } else { body };
    let body = body.trim_start_matches('\n');
    BugReport { title: Untrusted::new(title.trim()), body: Untrusted::new(body), comments: Vec::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_found_however_it_is_written() {
        for head in [
            "Bug in C#",
            "\n\n  Bug in C#  ",
            "# Bug in C#",
            "## Bug in C# ##",
            "#\u{A0}Bug in C#",
            "title:\tBug in C#",
            "Bug in C#\n=========",
        ] {
            let report = report_from_text(&format!("{head}\n\n    code\ntext\n\n"));
            assert_eq!(
                (report.title.as_data(), report.body.as_data()),
                ("Bug in C#", "    code\ntext"),
                "{head:?}"
            );
        }
        assert_eq!(report_from_text("#12 came back").title.as_data(), "#12 came back");
    }
}
