//! YAML from a stranger, read as JSON values.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::project::files::{entries, items};

const MAX_DEPTH: usize = 64;
/// A few lines of aliases can stand for gigabytes, so only this much is copied for them.
const MAX_COPIED_BYTES: usize = 4 << 20;

/// The first document, or null if it is malformed. A scalar is a string unless it is `true` or `false`, so that
/// the version 3.10 stays itself.
pub fn parse(text: &str) -> Value {
    let mut parser = Parser::new_from_str(text);
    // Each collection that is not closed yet, with its anchor.
    let mut open: Vec<(Vec<Value>, usize)> = Vec::new();
    let (mut anchored, mut copied) = (BTreeMap::<usize, (Value, usize)>::new(), 0);
    while let Ok((event, _)) = parser.next_token() {
        let (value, anchor) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) if open.len() < MAX_DEPTH => {
                open.push((Vec::new(), anchor));
                continue;
            }
            Event::SequenceEnd => {
                open.pop().map(|(items, anchor)| (Value::Array(items), anchor)).unwrap_or_default()
            }
            Event::MappingEnd => open.pop().map(|(flat, anchor)| (mapping(flat), anchor)).unwrap_or_default(),
            Event::Scalar(text, style, anchor, _) => {
                let flag = text.parse().ok().filter(|_| style == TScalarStyle::Plain);
                (flag.map_or(Value::String(text), Value::Bool), anchor)
            }
            Event::Alias(anchor) => {
                let Some((value, bytes)) = anchored.get(&anchor) else { break };
                copied += bytes;
                (value.clone(), 0)
            }
            Event::StreamStart | Event::DocumentStart => continue,
            _ => break,
        };
        if anchor != 0 {
            let bytes = value.to_string().len();
            copied += bytes;
            anchored.insert(anchor, (value.clone(), bytes));
        }
        match open.last_mut() {
            _ if copied > MAX_COPIED_BYTES => break,
            Some((parent, _)) => parent.push(value),
            None => return value,
        }
    }
    Value::Null
}

/// From keys and values in turn. The key `<<` brings in other mappings.
fn mapping(flat: Vec<Value>) -> Value {
    let (mut flat, mut map) = (flat.into_iter(), Map::new());
    while let Some((key, value)) = flat.next().zip(flat.next()) {
        if key == "<<" {
            for (key, value) in items(&value).chain([&value]).flat_map(entries) {
                map.entry(key).or_insert_with(|| value.clone());
            }
        } else {
            map.insert(text(&key), value);
        }
    }
    Value::Object(map)
}

/// A scalar as it was written.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn aliases_are_followed_but_cannot_fill_the_memory() {
        let merged = parse("a: &x {b: 3.10, c: true}\nd: {<<: *x, c: 'false'}");
        assert_eq!(merged["d"], json!({"b": "3.10", "c": "false"}));
        let levels = (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1));
        assert_eq!(parse(&format!("k0: &k0 a\n{}", levels.collect::<String>())), Value::Null);
        assert_eq!(parse(&"- ".repeat(100_000)), Value::Null);
        assert_eq!(parse("a: [unclosed"), Value::Null);
    }
}
