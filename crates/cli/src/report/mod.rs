//! `zemock report`: prints the findings in the files of `--report`, for people or for other tools.

mod github;
mod place;
mod sarif;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use zemock_report::{Finding, Report};

use crate::console::print;
use place::Place;

#[derive(clap::Args)]
pub struct ShowReport {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The top of the source tree, to which paths are made relative
    #[arg(long, value_name = "FOLDER", default_value = ".")]
    root: PathBuf,
    /// Files that `zemock run --report` has written
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum Format {
    /// As `zemock run --check` prints them
    #[default]
    Text,
    /// SARIF 2.1.0, for code scanning and editors
    Sarif,
    /// Workflow commands, which GitHub Actions shows as annotations
    Github,
}

/// A finding, and where to show it.
struct Entry<'a> {
    finding: &'a Finding,
    place: Option<Place>,
    report_file: &'a Path,
}

impl ShowReport {
    pub fn run(&self) -> Result<()> {
        let root =
            self.root.canonicalize().with_context(|| format!("no folder {:?}", self.root))?;
        let reports = self.files.iter().map(|file| read(file)).collect::<Result<Vec<_>>>()?;
        let mut entries = Vec::new();
        for (report_file, report) in self.files.iter().zip(&reports) {
            let entry = |finding| Entry { finding, place: Place::of(finding, &root), report_file };
            entries.extend(report.findings().iter().map(entry));
        }
        print(match self.format {
            Format::Text => entries.iter().map(|entry| entry.text() + "\n").collect(),
            Format::Sarif => serde_json::to_string_pretty(&sarif::log(&entries, &root))? + "\n",
            Format::Github => entries.iter().map(github::annotation).collect(),
        })
    }
}

fn read(file: &Path) -> Result<Report> {
    let text = std::fs::read(file).with_context(|| format!("cannot read {file:?}"))?;
    serde_json::from_slice(&text).with_context(|| format!("{file:?} is no report of zemock's"))
}

impl Entry<'_> {
    fn text(&self) -> String {
        self.finding.lines().join("\n")
    }
}
