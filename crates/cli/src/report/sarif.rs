//! Writes findings in SARIF 2.1.0, the format in which analysers hand results to editors and code scanning.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{Entry, place};

const ROOT: &str = "%SRCROOT%";
const ESCAPED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn log(entries: &[Entry], root: &Path) -> Value {
    let mut kinds = Vec::from_iter(entries.iter().map(|entry| entry.finding.kind));
    kinds.sort_by_cached_key(ToString::to_string);
    kinds.dedup();
    let rules = kinds
        .iter()
        .map(|kind| json!({ "id": kind, "shortDescription": { "text": kind.summary() } }));
    let driver = json!({
        "name": "zemock",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Vec::from_iter(rules),
    });
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": driver },
            // The URI of a folder ends with a slash.
            "originalUriBaseIds": { ROOT: artifact(&root.join("")) },
            "results": Vec::from_iter(entries.iter().map(|entry| result(entry, root))),
        }],
    })
}

fn result(entry: &Entry, root: &Path) -> Value {
    let finding = entry.finding;
    let physical = match &entry.place {
        Some(place) => {
            json!({ "artifactLocation": artifact(&place.file), "region": { "startLine": place.line } })
        }
        // GitHub refuses the whole file if one result has no location.
        None => json!({ "artifactLocation": artifact(&place::relative(entry.report_file, root)) }),
    };
    let kernel =
        finding.kernel.iter().map(|name| json!({ "fullyQualifiedName": name, "kind": "function" }));
    json!({
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": { "text": entry.text() },
        "locations": [{ "physicalLocation": physical, "logicalLocations": Vec::from_iter(kernel) }],
        "occurrenceCount": finding.count,
    })
}

fn artifact(path: &Path) -> Value {
    let encoded = percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_PATHS);
    match path.is_absolute() {
        true => json!({ "uri": format!("file://{encoded}") }),
        false => json!({ "uri": encoded.to_string(), "uriBaseId": ROOT }),
    }
}
