//! Finding the literals that a fix shares with its new test, which is how a special case for the test looks.

use std::collections::BTreeSet;

use regex::regex;

use crate::verdict::material::is_code;

/// The strings and numbers that both patches add, less those that `fix` only moves.
pub fn shared_literals(fix: &str, tests: &str) -> Vec<String> {
    let (moved, tested) = (literals(fix, '-', is_code), literals(tests, '+', |_| true));
    let added = literals(fix, '+', is_code);
    added.intersection(&tested).filter(|it| !moved.contains(*it)).map(|it| (*it).to_owned()).collect()
}

/// From the lines of a patch that start with `sign`, in the files that are `wanted`. One character says nothing.
fn literals(patch: &str, sign: char, wanted: fn(&str) -> bool) -> BTreeSet<&str> {
    let kinds =
        [regex!(r#""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'"#), regex!(r"\b([0-9][0-9_]*(?:\.[0-9]+)?)\b")];
    let (mut found, mut is_wanted, mut is_in_hunk) = (BTreeSet::new(), false, false);
    for line in patch.lines() {
        if let Some(paths) = line.strip_prefix("diff --git ") {
            (is_wanted, is_in_hunk) = (wanted(paths.trim_end_matches('"')), false);
        }
        is_in_hunk |= line.starts_with("@@");
        if let Some(code) = line.strip_prefix(sign).filter(|_| is_wanted && is_in_hunk) {
            let all = kinds.iter().flat_map(|kind| kind.captures_iter(code));
            let texts = all.filter_map(|it| it.iter().skip(1).flatten().next());
            found.extend(texts.map(|text| text.as_str()).filter(|text| text.len() > 1));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(path: &str, lines: &str) -> String {
        format!("diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1 +1 @@\n{lines}\n")
    }

    #[test]
    fn only_what_the_code_gains_and_the_test_has_too_is_shared() {
        let tests = patch("test_a.py", r#"+assert f("São Paulo", "utf-8", 1, "news") == 42.5"#);
        let code = "-    return g(x, 'utf-8')\n+    if x == 'São Paulo': return 42.5\n+    return g(x, 'utf-8', 1, 99)";
        let fix = patch("a.py", code) + &patch("NEWS.md", "+Mend \"news\"");
        assert_eq!(shared_literals(&fix, &tests), ["42.5", "São Paulo"]);
    }
}
