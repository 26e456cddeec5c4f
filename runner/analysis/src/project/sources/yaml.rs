//! YAML from a stranger, read as JSON values.

use serde_json::Value;
use yaml_rust2::parser::{Event, Parser};

const MAX_DEPTH: usize = 64;

/// The first document, with every scalar as a string, or null if it is malformed. Aliases are not expanded,
/// since a few lines of them can stand for gigabytes; the text that they name is still there, at its anchor.
pub fn parse(text: &str) -> Value {
    let mut parser = Parser::new_from_str(text);
    let mut open: Vec<Vec<Value>> = Vec::new();
    while let Ok((event, _)) = parser.next_token() {
        let value = match event {
            Event::SequenceStart(..) | Event::MappingStart(..) if open.len() < MAX_DEPTH => {
                open.push(Vec::new());
                continue;
            }
            Event::SequenceEnd => Value::Array(open.pop().unwrap_or_default()),
            Event::MappingEnd => {
                let mut flat = open.pop().unwrap_or_default().into_iter();
                let pairs = std::iter::from_fn(|| flat.next().zip(flat.next()));
                Value::Object(
                    pairs.map(|(key, value)| (key.as_str().unwrap_or("").to_owned(), value)).collect(),
                )
            }
            Event::Scalar(text, ..) => Value::String(text),
            Event::Alias(_) => Value::Null,
            Event::StreamStart | Event::DocumentStart => continue,
            _ => break,
        };
        match open.last_mut() {
            Some(parent) => parent.push(value),
            None => return value,
        }
    }
    Value::Null
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn aliases_and_deep_nesting_cost_nothing() {
        assert_eq!(parse("a: &x [1, b]\nc: [*x, *x]"), json!({"a": ["1", "b"], "c": [null, null]}));
        assert_eq!(parse(&"- ".repeat(100_000)), Value::Null);
        assert_eq!(parse("a: [unclosed"), Value::Null);
    }
}
