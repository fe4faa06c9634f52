//! The files of `--report` and `--trace`, which the command and the library open by the same rules.
//!
//! All the processes of a run write to them, and so may other runs. Any writer may be killed or
//! stopped at any moment, and the file must still be of use afterwards.
//!
//! Opening takes two steps, so that a run which is refused destroys nothing: [`OutputPaths::new`]
//! checks the paths, and [`OutputPaths::open`] creates or truncates the files.
//!
//! The [`Tables`] of `--summary` and `--placement` are here too, since both print those alike.

#![forbid(unsafe_code)]

mod error;
mod overwrite_guard;
mod placement;
mod report_file;
mod shared_file;
mod tables;
mod trace_file;

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use zemock_config::{Config, InheritedOutput, Variable};

pub use error::WriteError;
pub use report_file::ReportFile;
use shared_file::{Destination, SharedFile, WriteMode};
pub use tables::Tables;
pub use trace_file::TraceFile;

/// Where the outputs are to go. No file has been changed yet.
pub struct OutputPaths {
    report: Option<Destination>,
    trace: Option<Destination>,
}

pub struct OutputFiles {
    pub report: Option<ReportFile>,
    pub trace: Option<Arc<TraceFile>>,
}

impl OutputPaths {
    /// `inputs` are files that the run needs and must not overwrite, each with what a message calls it.
    pub fn new(config: &Config, inputs: &[(&Path, &str)]) -> Result<Self, WriteError> {
        let check = |path: Option<&Path>, inherited: Option<&InheritedOutput>| {
            let Some(path) = path else { return Ok(None) };
            // The program may change its working directory.
            let path = std::path::absolute(path).map_err(WriteError::at(path))?;
            let inherited = inherited.filter(|output| output.path.as_os_str() == path.as_os_str());
            if inherited.is_none() {
                overwrite_guard::check(&path, inputs).map_err(WriteError::at(&path))?;
            }
            Ok(Some(Destination { path, inherited: inherited.map(|output| output.file) }))
        };
        Ok(Self {
            report: check(config.report.as_deref(), config.inherited_report.as_ref())?,
            trace: check(config.trace.as_deref(), config.inherited_trace.as_ref())?,
        })
    }

    /// Nothing is truncated unless both can be opened. An output of the run that this process
    /// descends from may be out of its reach: that is no reason to stop it, and goes to `warn`.
    pub fn open(self, warn: impl Fn(WriteError)) -> Result<OutputFiles, WriteError> {
        let open = |destination: Option<Destination>, mode| {
            let Some(destination) = destination else { return Ok(None) };
            match SharedFile::open(&destination, mode).map_err(WriteError::at(&destination.path)) {
                Err(why) if destination.inherited.is_some() => {
                    warn(why);
                    Ok(None)
                }
                opened => opened.map(Some),
            }
        };
        let report = open(self.report, WriteMode::InPlace)?;
        let trace = open(self.trace, WriteMode::Append)?;
        if let (Some(report), Some(trace)) = (&report, &trace)
            && report.is_same(trace)
        {
            let why = io::Error::other("the report and the trace cannot share a file");
            return Err(WriteError::at(&trace.path)(why));
        }
        Ok(OutputFiles {
            report: report.map(ReportFile::start).transpose()?,
            trace: trace.map(TraceFile::start).transpose()?.map(Arc::new),
        })
    }
}

impl OutputFiles {
    /// Has the program and its children write to these files too.
    pub fn pass_to(&self, command: &mut Command) -> Result<(), WriteError> {
        let mut pass = |file: &SharedFile, for_path: Variable, for_file: Variable| {
            let inherited = file.pass_to(command).map_err(WriteError::at(&file.path))?;
            command.env(for_path, &file.path);
            command.envs(inherited.map(|output| (for_file, output.to_os_string())));
            Ok(())
        };
        if let Some(report) = &self.report {
            pass(&report.0, Variable::REPORT, Variable::INTERNAL_REPORT)?;
        }
        if let Some(trace) = &self.trace {
            pass(&trace.0, Variable::TRACE, Variable::INTERNAL_TRACE)?;
        }
        Ok(())
    }
}
