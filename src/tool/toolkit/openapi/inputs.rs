//! A tool's input schema, as it is built up.

use serde_json::{Value, json};

use crate::json::Object;

#[derive(Default)]
pub struct Inputs {
    properties: Object,
    required: Vec<String>,
    /// Any other argument goes into the body.
    pub is_open: bool,
}

impl Inputs {
    pub fn has(&self, name: &str) -> bool {
        self.properties.contains_key(name)
    }

    /// Gives the argument's name, which has the place added if another has taken the plain one.
    pub fn add(
        &mut self,
        name: &str,
        place: &str,
        mut schema: Value,
        description: &Value,
        required: bool,
    ) -> String {
        let mut name = name.to_owned();
        while self.has(&name) {
            name = format!("{name}_{place}");
        }
        if schema.is_object() && description.is_string() {
            schema["description"] = description.clone();
        }
        self.properties.insert(name.clone(), schema);
        self.required.extend(required.then(|| name.clone()));
        name
    }

    pub fn into_schema(self) -> Value {
        let mut schema = json!({"type": "object", "properties": {}, "required": self.required, "additionalProperties": self.is_open});
        schema["properties"] = self.properties.into();
        schema
    }
}
