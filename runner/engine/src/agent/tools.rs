//! The tools that every role has: what the model is told of them, and how its calls are read.

use std::time::Duration;

use runner_policy::input::nearest;
use runner_record::Untrusted;
use runner_remote::model::Tool;
use serde_json::{Map, Value, json};

/// A well-formed call.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Action {
    Run { command: String, timeout: Option<Duration> },
    Read { path: String, first: usize, last: usize },
    Search { pattern: String, path: Option<String> },
    Write { path: String, content: String },
    Edit { path: String, old: String, new: String },
}

pub(super) fn definitions() -> Vec<Tool> {
    let text = |description: &str| json!({ "type": "string", "description": description });
    let number = |description: &str| json!({ "type": "integer", "description": description });
    let path = text("Relative to the repository root.");
    vec![
        tool(
            "shell_run",
            "Run a bash command in the repository root, and get its exit code and output. Each call is a \
             new shell with no input and no terminal: files persist, but `cd`, variables and background \
             processes do not, so start a server and use it in one command. Of long output you get the \
             start and the end.",
            json!({
                "command": text("The command; it may span lines."),
                "timeout_seconds": number("Stop it after this long. Give one when it might hang."),
            }),
            &["command"],
        ),
        tool(
            "file_read",
            "Read a text file, or a range of its lines. The text is exact, with no line numbers added, \
             unless the answer says how the file is stored.",
            json!({
                "path": path,
                "start_line": number("The first line to show, counting from 1."),
                "end_line": number("The last line to show."),
            }),
            &["path"],
        ),
        tool(
            "file_search",
            "Search the contents of the repository's files. Gives path:line:text for each matching line.",
            json!({
                "pattern": text("A regular expression, case-sensitive. Escape ( [ . * to match them as they are."),
                "path": text("Search only this file or folder."),
            }),
            &["pattern"],
        ),
        tool(
            "file_write",
            "Create a file, with its folders, or replace all of it. To change part of a file, use file_edit.",
            json!({ "path": path, "content": text("The whole content.") }),
            &["path", "content"],
        ),
        tool(
            "file_edit",
            "Replace one piece of text in a file. Fails, changing nothing, unless `old` occurs exactly once.",
            json!({
                "path": path,
                "old": text("The text as it is, indentation included, with enough lines to be unique."),
                "new": text("What takes its place."),
            }),
            &["path", "old", "new"],
        ),
    ]
}

fn tool(name: &str, description: &str, properties: Value, required: &[&str]) -> Tool {
    let parameters = json!({ "type": "object", "properties": properties, "required": required });
    Tool { name: name.into(), description: description.into(), parameters }
}

/// Reads a call to one of [`definitions`]. `offered` also holds the phase's own tool. The error is for
/// the model.
pub(super) fn parse(name: &str, arguments: &str, offered: &[Tool]) -> Result<Action, String> {
    let names: Vec<_> = offered.iter().map(|tool| tool.name.as_str()).collect();
    let unknown = || {
        format!(
            "There is no tool {}.{} The tools are {}.",
            quote(name),
            guess(name, &names),
            names.join(", ")
        )
    };
    let tool = offered.iter().find(|tool| tool.name == name).ok_or_else(unknown)?;
    let read = || {
        let given = Arguments(object(arguments)?);
        given.refuse_unknown(tool)?;
        Ok(match name {
            "shell_run" => Action::Run {
                command: given.filled("command")?,
                timeout: given
                    .positive("timeout_seconds")?
                    .map(|seconds| Duration::from_secs(seconds as u64)),
            },
            "file_read" => {
                let first = given.number("start_line")?.map_or(1, |line| line.max(1.0) as usize);
                // Models write -1 for "to the end".
                let last = given
                    .number("end_line")?
                    .filter(|&line| line > 0.0)
                    .map_or(usize::MAX, |line| line as usize);
                if last < first {
                    return Err(
                        "`end_line` is a line's number, not a count, and it is before `start_line`.".into()
                    );
                }
                Action::Read { path: given.filled("path")?, first, last }
            }
            "file_search" => Action::Search {
                pattern: given.filled("pattern")?,
                path: given.optional_text("path")?.filter(|path| !path.is_empty()),
            },
            "file_write" => Action::Write { path: given.filled("path")?, content: given.text("content")? },
            "file_edit" => {
                let (path, old, new) = (given.filled("path")?, given.text("old")?, given.text("new")?);
                match old.as_str() {
                    "" => return Err("`old` is empty. Use file_write to create a file.".into()),
                    _ if old == new => return Err("`old` and `new` are the same.".into()),
                    _ => Action::Edit { path, old, new },
                }
            }
            _ => return Err(unknown()),
        })
    };
    read().map_err(|problem: String| format!("{problem} {}", usage(tool)))
}

/// A call's arguments, which must be a JSON object.
pub(super) fn object(arguments: &str) -> Result<Map<String, Value>, String> {
    match serde_json::from_str(arguments) {
        Ok(Value::Object(fields)) => Ok(fields),
        _ if arguments.trim().is_empty() => Ok(Map::new()),
        Ok(other) => Err(format!("The arguments must be a JSON object, not {}.", kind(&other))),
        Err(error) => {
            Err(format!("The arguments are not valid JSON: {error}. They began {}.", quote(arguments)))
        }
    }
}

/// Such as "file_read takes path, start_line (optional)."
pub(super) fn usage(tool: &Tool) -> String {
    let is_required =
        |name: &str| tool.parameters["required"].as_array().is_some_and(|all| all.contains(&name.into()));
    let described =
        parameters(tool).map(|name| format!("{name}{}", if is_required(name) { "" } else { " (optional)" }));
    format!("{} takes {}.", tool.name, described.collect::<Vec<_>>().join(", "))
}

fn parameters(tool: &Tool) -> impl Iterator<Item = &str> {
    tool.parameters["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str)
}

struct Arguments(Map<String, Value>);

impl Arguments {
    /// To ignore one, such as `cwd` or `append`, would do something other than was meant.
    fn refuse_unknown(&self, tool: &Tool) -> Result<(), String> {
        let known: Vec<_> = parameters(tool).collect();
        match self.0.iter().find(|(name, value)| !value.is_null() && !known.contains(&name.as_str())) {
            Some((name, _)) => Err(format!("There is no argument {}.{}", quote(name), guess(name, &known))),
            None => Ok(()),
        }
    }

    fn optional_text(&self, name: &str) -> Result<Option<String>, String> {
        match self.0.get(name) {
            None | Some(Value::Null) => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(other) => Err(format!("`{name}` must be a string, not {}.", kind(other))),
        }
    }

    fn text(&self, name: &str) -> Result<String, String> {
        self.optional_text(name)?.ok_or_else(|| format!("`{name}` is missing."))
    }

    fn filled(&self, name: &str) -> Result<String, String> {
        match self.text(name)? {
            text if text.is_empty() => Err(format!("`{name}` is empty.")),
            text if text.contains('\0') => Err(format!("`{name}` holds a NUL character.")),
            text => Ok(text),
        }
    }

    fn number(&self, name: &str) -> Result<Option<f64>, String> {
        let Some(value) = self.0.get(name).filter(|value| !value.is_null()) else { return Ok(None) };
        let number =
            value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|it: &f64| it.is_finite());
        number.map(Some).ok_or_else(|| format!("`{name}` must be a number, not {}.", kind(value)))
    }

    fn positive(&self, name: &str) -> Result<Option<f64>, String> {
        match self.number(name)? {
            Some(number) if number <= 0.0 => Err(format!("`{name}` must be more than 0.")),
            number => Ok(number.map(f64::ceil)),
        }
    }
}

fn kind(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}

fn quote(written: &str) -> String {
    format!("`{}`", Untrusted::new(written).one_line(60).as_data())
}

fn guess(word: &str, candidates: &[&str]) -> String {
    nearest(word, candidates.iter().copied())
        .map(|near| format!(" Did you mean `{near}`?"))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_malformed_call_is_told_what_is_wrong() {
        let table = [
            ("shell_run", r#"{"command":"#, "not valid JSON: EOF while parsing a value at line 1 column 11"),
            ("shell_run", "null", "must be a JSON object, not null"),
            ("shell_run", "[]", "must be a JSON object, not an array"),
            ("shell_run", "", "`command` is missing. shell_run takes command, timeout_seconds (optional)."),
            ("shell_run", r#"{"command":["ls"]}"#, "`command` must be a string, not an array"),
            ("shell_run", r#"{"command":"a\u0000"}"#, "NUL"),
            ("shell_run", r#"{"command":"ls","timeout_second":1}"#, "Did you mean `timeout_seconds`?"),
            ("shell_run", r#"{"command":"ls","timeout_seconds":-1}"#, "more than 0"),
            ("shell_run", r#"{"command":"ls","timeout_seconds":"NaN"}"#, "must be a number"),
            ("file_read", r#"{"path":"a","start_line":50,"end_line":20}"#, "not a count"),
            ("file_write", r#"{"path":"a"}"#, "`content` is missing"),
            ("file_edit", r#"{"path":"a","old":"","new":"b"}"#, "Use file_write"),
            ("file_edit", r#"{"path":"a","old":"b","new":"b"}"#, "the same"),
            ("file_reed", "{}", "no tool `file_reed`. Did you mean `file_read`? The tools are shell_run,"),
        ];
        for (name, arguments, expected) in table {
            let error = parse(name, arguments, &definitions()).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn harmless_habits_are_borne() {
        let parsed = |name, arguments| parse(name, arguments, &definitions()).unwrap();
        assert_eq!(
            parsed("shell_run", r#"{"command":"ls","timeout_seconds":"1.5","cwd":null}"#),
            Action::Run { command: "ls".into(), timeout: Some(Duration::from_secs(2)) }
        );
        assert_eq!(
            parsed("file_read", r#"{"path":"a","start_line":0,"end_line":-1}"#),
            Action::Read { path: "a".into(), first: 1, last: usize::MAX }
        );
        assert_eq!(
            parsed("file_search", r#"{"pattern":"x","path":""}"#),
            Action::Search { pattern: "x".into(), path: None }
        );
    }
}
