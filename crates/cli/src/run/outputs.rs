//! What `zemock run` writes besides the program's own output: the report, the trace and the tables.

use std::process::Command;

use anyhow::Result;
use zemock_node::Node;
use zemock_os::child;
use zemock_output::{OutputFiles, OutputPaths, Tables};

use crate::console::say;

pub struct Outputs<'a> {
    files: OutputFiles,
    node: &'a Node,
    tables: Tables,
}

impl<'a> Outputs<'a> {
    /// Opens the files, and has the program write to them too.
    pub fn open(
        paths: OutputPaths,
        node: &'a Node,
        tables: Tables,
        command: &mut Command,
    ) -> Result<Self> {
        let outputs = Self { files: paths.open(say)?, node, tables };
        outputs.files.pass_to(command)?;
        outputs.write_report()?;
        Ok(outputs)
    }

    /// The last command on a node prints the results of all. Each step is tried, whichever fails.
    pub fn finish(&self, is_last: bool) -> Result<()> {
        let report_written = self.write_report();
        // A pipe's reader may never take what comes next.
        child::accept_interrupts();
        let report_closed = self.files.report.as_ref().map_or(Ok(()), |report| report.close());
        let trace_closed = self.files.trace.as_ref().map_or(Ok(()), |trace| trace.close());
        if is_last {
            let report = self.node.report(None, &self.node.journal())?;
            self.tables.text(&report, &self.node.topology).lines().for_each(say);
            if let Some(totals) = report.totals() {
                say(totals);
            }
        }
        report_written?;
        Ok(report_closed.and(trace_closed)?)
    }

    fn write_report(&self) -> Result<()> {
        let Some(file) = &self.files.report else { return Ok(()) };
        Ok(file.write(|| self.node.report(None, &self.node.journal()))?)
    }
}
