//! Writes the list of functions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use super::header::{Function, Header};
use super::tracing::registration;

pub fn emit(header: &Header, loaders: &[PathBuf]) -> Result<String> {
    let declarations: String = header.functions.iter().map(declaration).collect();

    let mut opaque = BTreeSet::new();
    for loader in loaders {
        opaque.extend(exports(loader)?.into_iter().filter(|name| is_opaque(header, name)));
    }
    let names: String = opaque.iter().map(|name| format!("    {name}\n")).collect();

    Ok(format!(
        "/// Hands every API function to a macro. An array parameter names its length in brackets.\n\
         #[macro_export]\n\
         macro_rules! for_each_function {{ ($then:ident) => {{ $then! {{\n{declarations}}} }} }}\n\n\
         /// Hands a macro the names that real loaders export and whose arguments we never read:\n\
         /// functions newer than our API level, and those that register their callbacks.\n\
         #[macro_export]\n\
         macro_rules! for_each_opaque_export {{ ($then:ident) => {{ $then! {{\n{names}}} }} }}\n"
    ))
}

fn declaration(function: &Function) -> String {
    let is_parameter = |length: &&String| {
        function.parameters.iter().any(|other| other.name == length.trim_start_matches('*'))
    };
    let parameters = function.parameters.iter().map(|parameter| {
        let length = parameter.length.as_ref().filter(is_parameter);
        let length = length.map(|length| format!(" [{}]", length.trim_start_matches('*')));
        format!("{}: {}{}", parameter.name, parameter.ty, length.unwrap_or_default())
    });
    let parameters = parameters.collect::<Vec<_>>().join(", ");
    format!("    fn {}({parameters}) -> {};\n", function.name, function.returns)
}

fn is_opaque(header: &Header, name: &str) -> bool {
    let is_loader_call = name.starts_with("zel") || name.starts_with("zeLoader");
    let is_declared = header.functions.iter().any(|function| function.name == name);
    let is_ours = |function: &Function| registration(&function.name).is_some_and(|it| it == name);
    name.ends_with("RegisterCallback")
        && name.starts_with("zelTracer")
        && !header.functions.iter().any(is_ours)
        || name.starts_with("ze") && !is_loader_call && !is_declared && !name.ends_with("AddrTable")
}

fn exports(library: &Path) -> Result<Vec<String>> {
    let nm = Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(library).output()?;
    ensure!(nm.status.success(), "nm cannot read {}", library.display());
    Ok(String::from_utf8(nm.stdout)?.lines().map(str::to_owned).collect())
}
