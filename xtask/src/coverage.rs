//! Writes the page that says which functions are implemented. One is if `src/entry` has its body,
//! which is also how the exports choose between a body and a stub.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;

macro_rules! names {
    ($(fn $name:ident $arguments:tt -> $outcome:ty;)*) => {
        const FUNCTIONS: &[&str] = &[$(stringify!($name)),*];
    };
}
zemock_abi::for_each_function!(names);

const APIS: [(&str, &str); 4] =
    [("ze", "Core"), ("zer", "Runtime"), ("zes", "Sysman"), ("zet", "Tools")];

pub fn generate(root: &Path) -> Result<()> {
    let mut bodies = String::new();
    for entry in fs::read_dir(root.join("src/entry"))? {
        let path = entry?.path();
        if path.is_file() {
            bodies += &fs::read_to_string(path)?;
        }
    }
    let mut page = String::from(
        "# API coverage\n\n\
         Every function of Level Zero 1.17 is exported. One that is not implemented returns UNSUPPORTED_FEATURE, and\n\
         names itself once on standard error. `cargo xtask refresh` writes this page.\n",
    );
    for (prefix, title) in APIS {
        let is_its_own = |name: &&str| name.split(char::is_uppercase).next() == Some(prefix);
        let mut names: Vec<_> = FUNCTIONS.iter().copied().filter(is_its_own).collect();
        names.sort_unstable();
        let has_body = |name: &str| bodies.contains(&format!(" fn {name}("));
        let count = names.iter().filter(|name| has_body(name)).count();
        writeln!(
            page,
            "\n## {title}: {count} of {}\n\n| Function | Implemented |\n|---|---|",
            names.len()
        )?;
        for name in names {
            writeln!(page, "| `{name}` | {} |", if has_body(name) { "yes" } else { "no" })?;
        }
    }
    Ok(fs::write(root.join("docs/coverage.md"), page)?)
}
