//! The JSON Schema of topology files.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use zemock_topology::{Form, Shape};

pub const FILE: &str = "topology.schema.json";

pub fn generate(root: &Path) -> Result<()> {
    let names: Vec<_> = zemock_exec::builtin::names().collect();
    let shape = Shape::of_files(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
    let mut definitions = Map::new();
    let mut schema = describe("topology", &shape, &mut definitions)?;
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "zemock topology".into();
    schema["definitions"] = definitions.into();
    // The reader looks at the version before it knows the keys.
    schema["required"] = json!(["version", "driver"]);
    Ok(std::fs::write(root.join(FILE), format!("{schema:#}\n"))?)
}

fn describe(name: &str, shape: &Shape, definitions: &mut Map<String, Value>) -> Result<Value> {
    let one = match &shape.form {
        Some(form) => scalar(form),
        None => {
            ensure!(!shape.keys.is_empty(), "no sample has {name}; add it to widest.toml");
            let mut keys = Map::new();
            for (&key, shape) in &shape.keys {
                keys.insert(key.into(), describe(&format!("{name}.{key}"), shape, definitions)?);
            }
            json!({"type": "object", "properties": keys, "required": shape.required, "additionalProperties": false})
        }
    };
    if shape.depth == 0 {
        return Ok(one);
    }
    // A lone value stands for a list of one.
    definitions.insert(name.into(), one);
    let listed = |item: Value, _| json!({"anyOf": [item, {"type": "array", "items": item}]});
    Ok((0..shape.depth).fold(json!({"$ref": format!("#/definitions/{name}")}), listed))
}

fn scalar(form: &Form) -> Value {
    match form {
        Form::Boolean => json!({"type": "boolean"}),
        Form::Integer(range) => {
            json!({"type": "integer", "minimum": range.start(), "maximum": range.end()})
        }
        Form::Real(range) => {
            json!({"type": "number", "minimum": range.start(), "maximum": range.end()})
        }
        Form::Size(range) => json!({
            "type": ["integer", "string"],
            "minimum": range.start(),
            "maximum": range.end(),
            "pattern": r"^\s*[0-9][0-9._eE+]*\s*([kKmMgGtT][iI]?)?[bB]?\s*$",
            "description": "a size such as \"64 GiB\", or a number of bytes",
        }),
        Form::Text => json!({"type": "string"}),
        Form::Described(what) => json!({"type": "string", "description": what}),
        // Editors offer the list, and the pattern lets the other spellings pass.
        Form::Choice(prefix, names) => {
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
