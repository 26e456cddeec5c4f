//! Undoes the slips of form that models make in a submission, where the meaning is beyond doubt.

use serde_json::Value;

/// Reads a list, number or boolean that was written as a string, and leaves out an optional field that
/// is blank. Anything else stays as it is, to be refused.
pub(super) fn to_schema(value: Value, schema: &Value) -> Value {
    let kind = schema["type"].as_str().unwrap_or("string");
    let written = value.as_str().filter(|_| kind != "string");
    let read = written.and_then(|text| serde_json::from_str(text).ok()).filter(|it: &Value| !it.is_null());
    match read.unwrap_or(value) {
        Value::Array(items) => items.into_iter().map(|item| to_schema(item, &schema["items"])).collect(),
        Value::Object(fields) => {
            let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
            let is_blank = |field: &Value| field.as_str().is_some_and(|text| text.trim().is_empty());
            fields
                .into_iter()
                .filter(|(name, field)| !is_blank(field) || required.iter().any(|it| it == name))
                .map(|(name, field)| {
                    let field = to_schema(field, &schema["properties"][&name]);
                    (name, field)
                })
                .collect()
        }
        // Gemini's arguments know one kind of number, so 7 can arrive as 7.0.
        Value::Number(number) if kind == "integer" && number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0);
            whole.map_or(Value::Number(number), |whole| (whole as i64).into())
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn coerced(value: Value) -> Value {
        let (text, number) = (json!({ "type": "string" }), json!({ "type": "integer" }));
        let properties = json!({ "file": text, "note": text, "line": number, "easy": { "type": "boolean" } });
        let finding = json!({ "type": "object", "properties": properties, "required": ["file"] });
        let properties = json!({ "findings": { "type": "array", "items": finding } });
        to_schema(value, &json!({ "type": "object", "properties": properties, "required": ["findings"] }))
    }

    #[test]
    fn slips_of_form_are_undone() {
        let written =
            json!([{ "file": "", "note": " ", "line": 7.0, "easy": "true" }, { "file": "12", "line": "3" }]);
        let meant = json!([{ "file": "", "line": 7, "easy": true }, { "file": "12", "line": 3 }]);
        assert_eq!(coerced(json!({ "findings": written.to_string() })), json!({ "findings": meant }));
    }

    #[test]
    fn nothing_doubtful_becomes_an_empty_list() {
        for findings in [json!(""), json!("none"), json!("null"), json!("[{"), json!([{ "line": 1.5 }])] {
            assert_eq!(coerced(json!({ "findings": findings })), json!({ "findings": findings }));
        }
    }
}
