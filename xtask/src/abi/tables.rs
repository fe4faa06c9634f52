//! Writes the dispatch tables. The headers give the order of the slots, and only the null driver
//! says from which API version each exists.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::{APIS, pattern, read};

/// Loader 1.8 has this slot at API 1.4, whatever the null driver says.
const OLDER_THAN_GATED: &str = "zesEngineGetActivity";

pub fn emit(tree: &Path) -> Result<String> {
    let mut out = String::from(
        "/// Hands a macro each API's tables, by their getters, in the order that a handle's header\n\
         /// lists them. Each slot has the minor API version that introduced it.\n\
         #[macro_export]\n\
         macro_rules! for_each_table { ($then:ident) => { $then! {\n",
    );
    for api in APIS {
        let header = read(&tree.join(format!("include/{api}_ddi.h")))?;
        let driver = read(&tree.join(format!("source/drivers/null/{api}_nullddi.cpp")))?;
        writeln!(out, "    {api} {{")?;
        for (table, name) in fields(&header, &format!("{api}_dditable_driver_t"))?.iter().skip(2) {
            let getter = format!("{api}Get{name}ProcAddrTable");
            let body = pattern(&format!(r"(?s)\n{getter}\(.*?\n\}}")).find(&driver);
            let body = body.with_context(|| format!("the null driver lacks {getter}"))?.as_str();
            writeln!(out, "        {getter} {{")?;
            for (_, slot) in fields(&header, table)? {
                let (function, minor) = gate(body, &slot)?;
                writeln!(out, "            {function} = {minor},")?;
            }
            writeln!(out, "        }}")?;
        }
        writeln!(out, "    }}")?;
    }
    Ok(out + "} } }\n")
}

/// The type and name of each field.
pub fn fields(header: &str, record: &str) -> Result<Vec<(String, String)>> {
    let body = pattern(&format!(r"struct _{record}\s*\{{([^}}]*)\}}")).captures(header);
    let body = body.with_context(|| format!("no struct {record}"))?;
    let field = pattern(r"(\w+)[ *]+(\w+);");
    Ok(field.captures_iter(&body[1]).map(|found| (found[1].into(), found[2].into())).collect())
}

fn gate(getter: &str, slot: &str) -> Result<(String, u32)> {
    let assignment =
        format!(r"(?:ZE_API_VERSION_1_(\d+)\) \{{\s*)?pDdiTable->{slot} +=\s*driver::(\w+);");
    let found = pattern(&assignment).captures(getter).with_context(|| format!("no slot {slot}"))?;
    let minor = match (&found[2], found.get(1)) {
        (OLDER_THAN_GATED, _) => 0,
        // The null driver fills this one at any version, which overruns an old loader's table.
        ("zeInitDrivers", _) => 10,
        (_, minor) => minor.map_or(Ok(0), |minor| minor.as_str().parse())?,
    };
    Ok((found[2].into(), minor))
}
