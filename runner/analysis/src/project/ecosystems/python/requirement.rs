//! Requirement strings, as pip takes them.

use regex::regex;
use serde_json::Value;

use crate::project::files::strings;

/// The normalised name at the start of a requirement.
pub fn name(requirement: &str) -> String {
    let name = regex!(r"^[A-Za-z0-9._-]*").find(requirement.trim()).map_or("", |name| name.as_str());
    name.to_lowercase().replace(['_', '.'], "-")
}

/// One entry of a Poetry or Pipfile table. None for a folder, and for optional entries.
pub fn from_table(name: &str, spec: &Value) -> Option<String> {
    if name == "python" || spec["optional"] == true || !spec["path"].is_null() {
        return None;
    }
    if let Some(git) = spec["git"].as_str() {
        let revision = ["rev", "ref", "tag", "branch"].iter().find_map(|key| spec[key].as_str());
        let revision = revision.map(|revision| format!("@{revision}")).unwrap_or_default();
        return Some(format!("{name} @ git+{}{revision}", git.trim_start_matches("git+")));
    } else if let Some(url) = spec["url"].as_str() {
        return Some(format!("{name} @ {url}"));
    }
    let extras = strings(&spec["extras"]).collect::<Vec<_>>().join(",");
    let extras = if extras.is_empty() { extras } else { format!("[{extras}]") };
    let range = spec.as_str().or(spec["version"].as_str()).map(range).unwrap_or_default();
    let pythons = spec["python"].as_str().map(self::range).unwrap_or_default();
    let pythons = regex!(r"([<>=!~]+)([0-9.]+)").captures_iter(&pythons);
    let mut markers: Vec<_> =
        pythons.map(|bound| format!("python_version {} \"{}\"", &bound[1], &bound[2])).collect();
    markers.extend(spec["markers"].as_str().map(|marker| format!("({marker})")));
    markers.extend(spec["platform"].as_str().map(|platform| format!("sys_platform == \"{platform}\"")));
    let markers = if markers.is_empty() { String::new() } else { format!("; {}", markers.join(" and ")) };
    Some(format!("{name}{extras}{range}{markers}"))
}

/// Poetry's carets and tildes as plain bounds. pip has no way to say "or", so that gives none.
fn range(constraint: &str) -> String {
    if constraint.contains('|') {
        return String::new();
    }
    let bound = |found: regex::Captures| {
        let version = &found[2];
        let mut numbers: Vec<u64> = version.split('.').map_while(|part| part.parse().ok()).collect();
        let kept = match &found[1] {
            "^" => numbers.iter().position(|number| *number != 0).map_or(numbers.len(), |at| at + 1),
            "~" => 2,
            "" | "=" => return format!("=={version}"),
            operator => return format!("{operator}{version}"),
        };
        numbers.truncate(kept);
        let Some(last) = numbers.last_mut() else { return format!(">={version}") };
        *last = last.saturating_add(1);
        format!(">={version},<{}", numbers.iter().map(u64::to_string).collect::<Vec<_>>().join("."))
    };
    regex!(r"([<>=!~^]*)\s*([0-9][^\s,]*)").captures_iter(constraint).map(bound).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn poetry_constraints_become_pip_requirements() {
        for (spec, expected) in [
            (json!("^7.2.0"), Some("p>=7.2.0,<8")),
            (json!("^0.4.1"), Some("p>=0.4.1,<0.5")),
            (json!("~1.2.3"), Some("p>=1.2.3,<1.3")),
            (json!("1.2.*"), Some("p==1.2.*")),
            (json!(">= 1, <3"), Some("p>=1,<3")),
            (json!("*"), Some("p")),
            (json!("^1 || ^2"), Some("p")),
            (
                json!({"version": "~=2.1", "extras": ["x"], "python": "<3.11"}),
                Some("p[x]~=2.1; python_version < \"3.11\""),
            ),
            (json!({"path": "../p"}), None),
            (json!({"git": "https://forge.test/p", "rev": "0a"}), Some("p @ git+https://forge.test/p@0a")),
        ] {
            assert_eq!(from_table("p", &spec).as_deref(), expected);
        }
    }
}
