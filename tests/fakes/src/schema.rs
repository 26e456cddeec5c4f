//! Checks JSON against the vendors' API descriptions in `specs/`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use boon::{Compiler, SchemaIndex, Schemas};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spec {
    GitHub,
    OpenAi,
    Anthropic,
}

type Compiled = Arc<(Schemas, SchemaIndex)>;

impl Spec {
    /// Checks `value` against a named schema, such as `CreateResponse`, `Request` or `issue`.
    pub fn check(self, name: &str, value: &Value) -> Result<(), String> {
        let folder = if self == Spec::Anthropic { "/$defs" } else { "/components/schemas" };
        self.check_at(&format!("{folder}/{name}"), value)
    }

    /// Checks `value` against the schema at a JSON pointer. Panics if there is none.
    pub fn check_at(self, pointer: &str, value: &Value) -> Result<(), String> {
        let (schemas, index) = &*self.compiled(pointer);
        schemas.validate(value, *index).map_err(|error| format!("{error:#}"))
    }

    /// The whole description, as plain JSON Schema.
    pub fn document(self) -> &'static Value {
        static GITHUB: LazyLock<Value> = LazyLock::new(|| load(include_str!("../specs/github.openapi.json")));
        static OPENAI: LazyLock<Value> = LazyLock::new(|| load(include_str!("../specs/openai.openapi.json")));
        static ANTHROPIC: LazyLock<Value> =
            LazyLock::new(|| load(include_str!("../specs/anthropic-2026-10-21.schema.json")));
        match self {
            Spec::GitHub => &GITHUB,
            Spec::OpenAi => &OPENAI,
            Spec::Anthropic => &ANTHROPIC,
        }
    }

    fn compiled(self, pointer: &str) -> Compiled {
        static CACHE: Mutex<BTreeMap<(Spec, String), Compiled>> = Mutex::new(BTreeMap::new());
        let mut cache = CACHE.lock();
        let compiled = cache.entry((self, pointer.to_owned())).or_insert_with(|| {
            let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
            let fragment = pointer.replace('{', "%7B").replace('}', "%7D");
            compiler.add_resource("file:///spec.json", self.document().clone()).expect("the URL is valid");
            let index = compiler
                .compile(&format!("file:///spec.json#{fragment}"), &mut schemas)
                .unwrap_or_else(|error| panic!("{self:?} has no usable schema at {pointer}: {error:#}"));
            Arc::new((schemas, index))
        });
        compiled.clone()
    }
}

fn load(text: &str) -> Value {
    let mut document = serde_json::from_str(text).expect("a bundled description is JSON");
    translate_nullable(&mut document);
    document
}

/// OpenAPI 3.0's `nullable` means nothing to a JSON Schema validator.
fn translate_nullable(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(translate_nullable),
        Value::Object(fields) => {
            fields.values_mut().for_each(translate_nullable);
            if fields.get("nullable") == Some(&Value::Bool(true)) {
                fields.remove("nullable");
                *value = json!({ "anyOf": [{ "type": "null" }, value.take()] });
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_description_accepts_and_refuses() {
        let messages = json!([{ "role": "user", "content": "hi" }]);
        let mut request = json!({ "model": "m", "max_tokens": 1, "messages": messages });
        assert_eq!(Spec::Anthropic.check("Request", &request), Ok(()));
        assert_eq!(Spec::OpenAi.check("CreateChatCompletionRequest", &request), Ok(()));
        request["messages"] = json!("hi");
        assert!(Spec::Anthropic.check("Request", &request).is_err());
        assert!(Spec::OpenAi.check("CreateChatCompletionRequest", &request).is_err());
        assert_eq!(Spec::OpenAi.check("CreateResponse", &json!({ "model": "m", "input": "hi" })), Ok(()));
        assert!(Spec::OpenAi.check("Response", &json!({})).is_err());
    }

    #[test]
    fn null_passes_only_where_it_is_allowed() {
        assert_eq!(Spec::GitHub.check("nullable-simple-user", &Value::Null), Ok(()));
        assert!(Spec::GitHub.check("simple-user", &Value::Null).is_err());
    }
}
