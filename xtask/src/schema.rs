//! Writes topology.schema.json, the JSON Schema by which editors check topology files.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use zemock_topology::{Schema, ValueType};

pub const FILE: &str = "topology.schema.json";

pub fn generate(root: &Path) -> Result<()> {
    let names: Vec<_> = zemock_exec::builtin::names().collect();
    let root_schema = Schema::of_files(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
    let mut definitions = Map::new();
    let mut schema = describe("topology", &root_schema, &mut definitions)?;
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "zemock topology".into();
    schema["definitions"] = definitions.into();
    // The reader looks at the version before it knows the keys.
    schema["required"] = json!(["version", "driver"]);
    Ok(std::fs::write(root.join(FILE), format!("{schema:#}\n"))?)
}

fn describe(name: &str, schema: &Schema, definitions: &mut Map<String, Value>) -> Result<Value> {
    let one = match &schema.value_type {
        Some(value_type) => scalar(value_type),
        None => {
            ensure!(!schema.keys.is_empty(), "no sample has {name}; add it to widest.toml");
            let mut keys = Map::new();
            for (&key, inner) in &schema.keys {
                keys.insert(key.into(), describe(&format!("{name}.{key}"), inner, definitions)?);
            }
            json!({"type": "object", "properties": keys, "required": schema.required, "additionalProperties": false})
        }
    };
    if schema.depth == 0 {
        return Ok(one);
    }
    // A lone value stands for a list of one.
    definitions.insert(name.into(), one);
    let listed = |item: Value, _| json!({"anyOf": [item, {"type": "array", "items": item}]});
    Ok((0..schema.depth).fold(json!({"$ref": format!("#/definitions/{name}")}), listed))
}

fn scalar(value_type: &ValueType) -> Value {
    match value_type {
        ValueType::Boolean => json!({"type": "boolean"}),
        ValueType::Integer(range) => {
            json!({"type": "integer", "minimum": range.start(), "maximum": range.end()})
        }
        ValueType::Real(range) => {
            json!({"type": "number", "minimum": range.start(), "maximum": range.end()})
        }
        ValueType::Size(range) => json!({
            "type": ["integer", "string"],
            "minimum": range.start(),
            "maximum": range.end(),
            "pattern": r"^\s*[0-9][0-9._eE+]*\s*([kKmMgGtT][iI]?)?[bB]?\s*$",
            "description": "a size such as \"64 GiB\", or a number of bytes",
        }),
        ValueType::Text => json!({"type": "string"}),
        ValueType::Described(what) => json!({"type": "string", "description": what}),
        // Editors offer the list, and the pattern lets the other spellings pass.
        ValueType::Choice(prefix, names) => {
            let prefix =
                if prefix.is_empty() { String::new() } else { format!("({})?", any_case(prefix)) };
            let pattern = format!("^{prefix}({})$", any_case(&names.join("|")));
            json!({"type": "string", "anyOf": [{"enum": names}, {"pattern": pattern}]})
        }
    }
}

/// A schema's patterns take no flags.
fn any_case(text: &str) -> String {
    let both = |letter: char| match letter.is_ascii_alphabetic() {
        true => format!("[{}{}]", letter.to_ascii_lowercase(), letter.to_ascii_uppercase()),
        false => letter.into(),
    };
    text.chars().map(both).collect()
}
