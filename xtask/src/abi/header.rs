//! Reads declarations. The headers are machine-written, so a few patterns cover them.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::pattern;

/// A field or a parameter, with its type spelled in Rust.
pub struct Member {
    pub name: String,
    pub ty: String,
    /// For an array parameter, the parameter that holds or points to its length.
    pub length: Option<String>,
}

pub struct Record {
    pub name: String,
    pub is_union: bool,
    pub fields: Vec<Member>,
}

pub struct Enum {
    pub name: String,
    pub values: Vec<(String, u32)>,
}

pub struct Function {
    pub name: String,
    pub parameters: Vec<Member>,
    pub returns: String,
}

#[derive(Default)]
pub struct Header {
    pub sizes: Vec<(String, usize)>,
    pub texts: Vec<(String, String)>,
    pub handles: Vec<String>,
    pub aliases: Vec<(String, String)>,
    pub callbacks: Vec<Function>,
    pub enums: Vec<Enum>,
    pub records: Vec<Record>,
    pub functions: Vec<Function>,
}

impl Header {
    pub fn add(&mut self, source: &str) -> Result<()> {
        // A tracing callback's parameters follow from those of its function, so they need no types.
        let source = pattern(r"(?s)#pragma region callbacks.*").replace(source, "");
        let source = pattern(r"///<.*?\[range\(0, ?(\*?\w+) ?\)\].*").replace_all(&source, "@$1@");
        let source = pattern(r"//.*").replace_all(&source, "");
        let all = |text: &str| -> Vec<Vec<String>> {
            let group = |group: Option<regex_lite::Match>| group.map_or("", |g| g.as_str()).into();
            let groups = |found: regex_lite::Captures| found.iter().skip(1).map(group).collect();
            pattern(text).captures_iter(&source).map(groups).collect()
        };

        for found in all(r"#define (\w+) +([1-9]\d*)\s") {
            self.sizes.push((found[0].clone(), found[1].parse()?));
        }
        for found in all(r#"#define (\w+) +"(.*)""#) {
            self.texts.push((found[0].clone(), found[1].clone()));
        }
        self.handles.extend(all(r"typedef struct \w+ \*(\w+);").into_iter().flatten());
        for found in all(r"typedef (\w+) (\w+);") {
            self.aliases.push((found[1].clone(), rust_type(&found[0])));
        }
        for found in all(r"typedef void \([\w ]*\*(\w+)\)\(([^;]*)\);") {
            self.callbacks.push(function(&found[0], &found[1], "void")?);
        }
        for found in all(r"typedef enum \w+\s*\{([^}]*)\} (\w+);") {
            self.enums.push(Enum { name: found[1].clone(), values: enumerators(&found[0])? });
        }
        for found in all(r"typedef (struct|union) \w+\s*\{([^}]*)\} (\w+);") {
            let (name, is_union) = (found[2].clone(), found[0] == "union");
            self.records.push(Record { name, is_union, fields: members(&found[1])? });
        }
        for found in all(r"ZE_APIEXPORT (\w+) ZE_APICALL\s+(\w+)\(([^;]*)\);") {
            self.functions.push(function(&found[1], &found[2], &found[0])?);
        }
        Ok(())
    }
}

fn function(name: &str, parameters: &str, returns: &str) -> Result<Function> {
    Ok(Function {
        name: name.into(),
        parameters: members(parameters)?,
        returns: rust_type(returns),
    })
}

fn members(text: &str) -> Result<Vec<Member>> {
    let member = pattern(r"^(.*[ *])(\w+)(?:\[(\w+)\])?[,;]?\s*(?:@(.*)@)?$");
    let lines = text.lines().map(str::trim);
    lines
        .filter(|line| !line.is_empty() && *line != "void" && !line.starts_with('@'))
        .map(|line| {
            let found = member.captures(line).with_context(|| format!("cannot read `{line}`"))?;
            let element = rust_type(&found[1]);
            Ok(Member {
                name: pattern("^(type|gen)$").replace(&found[2], "r#$1").into(),
                ty: found
                    .get(3)
                    .map_or(element.clone(), |n| format!("[{element}; {}]", n.as_str())),
                length: found.get(4).map(|length| length.as_str().into()),
            })
        })
        .collect()
}

fn rust_type(c: &str) -> String {
    let depth = c.matches('*').count();
    let is_const = c.starts_with("const ");
    let base = match c.trim_start_matches("const ").trim_end_matches(['*', ' ']) {
        "void" => "c_void".into(),
        "char" => "c_char".into(),
        "int" => "i32".into(),
        "unsigned int" => "u32".into(),
        "size_t" => "usize".into(),
        "float" => "f32".into(),
        "double" => "f64".into(),
        other => pattern(r"^(?:(u)i|(i))nt(\d+)_t$").replace(other, "$1$2$3").into_owned(),
    };
    (0..depth).fold(base, |pointee, level| {
        format!("*{} {pointee}", if is_const && level == 0 { "const" } else { "mut" })
    })
}

fn enumerators(body: &str) -> Result<Vec<(String, u32)>> {
    let (bit, version) = (pattern(r"^ZE_BIT\((\d+)\)$"), pattern(r"VERSION\( (\d+), (\d+) \)$"));
    let mut known = HashMap::new();
    let mut values = Vec::new();
    for found in pattern(r"(?m)^\s*(\w+) = (.*?),?\s*$").captures_iter(body) {
        let text = &found[2];
        let value = if let Some(bit) = bit.captures(text) {
            1 << bit[1].parse::<u32>()?
        } else if let Some(version) = version.captures(text) {
            version[1].parse::<u32>()? << 16 | version[2].parse::<u32>()?
        } else if let Some(hex) = text.strip_prefix("0x") {
            u32::from_str_radix(hex, 16)?
        } else if let Some(&earlier) = known.get(text) {
            earlier
        } else {
            text.parse::<i64>().with_context(|| format!("cannot read `{text}`"))? as u32
        };
        known.insert(found[1].to_owned(), value);
        if !found[1].ends_with("FORCE_UINT32") {
            values.push((found[1].to_owned(), value));
        }
    }
    Ok(values)
}
