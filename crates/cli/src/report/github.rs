//! Writes a finding as a workflow command of GitHub Actions, which becomes an annotation.

use super::Entry;

pub fn annotation(entry: &Entry) -> String {
    let mut properties = format!("title={}", property(&format!("zemock: {}", entry.finding.kind)));
    if let Some(place) = entry.place.as_ref().filter(|place| place.file.is_relative()) {
        properties +=
            &format!(",file={},line={}", property(&place.file.to_string_lossy()), place.line);
    }
    format!("::{} {properties}::{}\n", entry.finding.severity, data(&entry.text()))
}

/// Without this, a kernel's name or a path could end the command and start another.
fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
