//! The files of `--report` and `--trace`, which the command and the library open by the same rules.

mod file;
mod report_file;
mod timeline;

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use zemock_os::FileId;

use crate::Variable;
use file::{Kind, OutputFile};
pub use report_file::ReportFile;
pub use timeline::Timeline;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {path:?}: {why}")]
pub struct Unwritable {
    path: PathBuf,
    why: io::Error,
}

/// Where the outputs are to go. Nothing has been touched yet.
pub struct OutputPaths {
    report: Option<PathBuf>,
    trace: Option<PathBuf>,
}

pub struct OutputFiles {
    pub report: Option<ReportFile>,
    pub timeline: Option<Arc<Timeline>>,
}

impl OutputPaths {
    /// Refuses a path that can only be a slip, such as a program's. `inputs` are files that the
    /// run needs, each with what it is.
    pub fn new(
        report: Option<PathBuf>,
        trace: Option<PathBuf>,
        inputs: &[(&Path, &str)],
    ) -> Result<Self, Unwritable> {
        let checked = |kind: Kind, path: PathBuf| {
            // The program may change its folder.
            let path = std::path::absolute(&path).map_err(Unwritable::at(&path))?;
            if kind.inherited(&path).is_none() {
                check(&path, inputs).map_err(Unwritable::at(&path))?;
            }
            Ok(path)
        };
        Ok(Self {
            report: report.map(|path| checked(Kind::Report, path)).transpose()?,
            trace: trace.map(|path| checked(Kind::Trace, path)).transpose()?,
        })
    }

    /// Nothing is truncated unless both can be opened. An output of the run that this process
    /// descends from may be out of its reach: that is no reason to stop it, and goes to `warn`.
    pub fn open(self, warn: impl Fn(Unwritable)) -> Result<OutputFiles, Unwritable> {
        let open = |kind: Kind, path: Option<PathBuf>| {
            let Some(path) = path else { return Ok(None) };
            match OutputFile::open(kind, &path).map_err(Unwritable::at(&path)) {
                Err(why) if kind.inherited(&path).is_some() => {
                    warn(why);
                    Ok(None)
                }
                opened => opened.map(Some),
            }
        };
        let (report, trace) = (open(Kind::Report, self.report)?, open(Kind::Trace, self.trace)?);
        if let (Some(report), Some(trace)) = (&report, &trace)
            && report.is_same(trace)
        {
            let why = io::Error::other("the report and the trace cannot share a file");
            return Err(Unwritable { path: trace.path.clone(), why });
        }
        Ok(OutputFiles {
            report: report.map(ReportFile::start).transpose()?,
            timeline: trace.map(Timeline::start).transpose()?.map(Arc::new),
        })
    }
}

impl OutputFiles {
    /// Has the program and its children write to these files too.
    pub fn pass_to(&self, command: &mut Command) -> Result<(), Unwritable> {
        let (report, trace) = (self.report.as_ref(), self.timeline.as_ref());
        for (variable, file) in
            [(Variable::REPORT, report.map(|it| &it.0)), (Variable::TRACE, trace.map(|it| &it.0))]
        {
            let Some(file) = file else { continue };
            command.env(variable, &file.path);
            file.pass_to(command).map_err(Unwritable::at(&file.path))?;
        }
        Ok(())
    }
}

impl Unwritable {
    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |why| Self { path: path.into(), why }
    }
}

fn check(path: &Path, inputs: &[(&Path, &str)]) -> io::Result<()> {
    let Some(found) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else { return Ok(()) };
    let is_this = |input| FileId::at(input) == Some(FileId::of(&found));
    if let Some((_, what)) = inputs.iter().find(|(input, _)| is_this(*input)) {
        return Err(io::Error::other(format!("it is {what}")));
    }
    let mut start = Vec::new();
    let _unreadable = File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
    let has_magic = start.starts_with(b"\x7fELF") || start.starts_with(b"#!");
    // A script needs no `#!`. But on some file systems, every file has its execute bits.
    let may_be_script = found.mode() & 0o111 != 0 && found.len() > 0 && !starts_as_json(&start);
    if has_magic || may_be_script {
        return Err(io::Error::other("it is an executable; was the output's name left out?"));
    }
    Ok(())
}

/// Whether this is the start of an object or of an array of objects, as no shell script is.
fn starts_as_json(start: &[u8]) -> bool {
    let marks: Vec<_> = start.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    matches!(marks[..], [b'{', b'"' | b'}', ..] | [b'[', b'{', b'"', ..] | [b'[', b']'] | [b'['])
}
