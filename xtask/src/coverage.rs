//! Writes the page that says which functions are implemented. One is if `src` has its body,
//! which is also how the exports choose between a body and a stub.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::Result;
use zemock_abi::FUNCTIONS;

const APIS: [(&str, &str); 4] =
    [("ze", "Core"), ("zer", "Runtime"), ("zes", "Sysman"), ("zet", "Tools")];

pub fn generate(root: &Path) -> Result<()> {
    let bodies = sources(&root.join("src"))?;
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

fn sources(path: &Path) -> Result<String> {
    if path.is_file() {
        return Ok(fs::read_to_string(path)?);
    }
    fs::read_dir(path)?.map(|entry| sources(&entry?.path())).collect()
}
