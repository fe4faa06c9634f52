//! The options of `zemock run`. Each stands for a `ZEMOCK_*` variable, which is how it reaches the
//! library in the program.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail};
use zemock_config::{Choice, Config, Variable, Variables};

use crate::environment;
use crate::hardware_option::HardwareOption;
use crate::node_option::NodeOption;
use crate::topology_option::TopologyOption;

/// The options that go to the program as they are. The node and the output files pass themselves
/// on, and it is the command that prints the tables and shows the tree.
const PASSED_ON: [Variable; 4] =
    [Variable::NODE, Variable::FAULT, Variable::SUPPRESS, Variable::SHUFFLE];

#[derive(clap::Args, Default)]
pub struct RunOptions {
    #[command(flatten)]
    topology: TopologyOption,
    #[command(flatten)]
    node: NodeOption,
    /// A fault rule, as in call=zeMemAllocDevice,nth=3,result=OUT_OF_DEVICE_MEMORY; may be repeated
    #[arg(long, value_name = "RULE")]
    fault: Vec<String>,
    /// Find bugs that a GPU hides; the exit status is 66 if there are any
    #[arg(long)]
    check: bool,
    /// Hide the findings of a kind (or *) whose text holds a pattern; may be repeated
    #[arg(long, value_name = "KIND[:PATTERN]")]
    suppress: Vec<String>,
    /// Write the findings and the summary as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// At the end, print which process used which tile
    #[arg(long)]
    summary: bool,
    /// At the end, print each rank's tiles, c-slices, CPUs and socket, and point out poor choices
    #[arg(long)]
    placement: bool,
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Delay and reorder commands as far as the API allows
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
    /// Do not show the cards in /sys and /dev
    #[arg(long)]
    no_sysfs: bool,
    #[command(flatten)]
    hardware: HardwareOption,
}

impl From<TopologyOption> for RunOptions {
    fn from(topology: TopologyOption) -> Self {
        Self { topology, ..Self::default() }
    }
}

/// The variables in the environment that the command checks. The library checks the others.
pub fn checked_variables() -> Variables {
    Variables::from_environment()
        .filter(|variable| ![Variable::LOG, Variable::INTERNAL_CALL_SITES].contains(&variable))
}

impl RunOptions {
    /// Each option that was given, as a variable and its value.
    fn given(&self) -> impl Iterator<Item = (Variable, OsString)> {
        let switch = |is_on: bool| is_on.then(|| "1".into());
        let faults = self.fault.join(";");
        let options: [(_, Option<OsString>); _] = [
            (Variable::TOPOLOGY, self.topology.topology.clone()),
            (Variable::NODE, self.node.node.as_ref().map(|name| name.to_string().into())),
            (Variable::FAULT, (!faults.is_empty()).then(|| faults.into())),
            (Variable::CHECK, switch(self.check)),
            (
                Variable::SUPPRESS,
                (!self.suppress.is_empty()).then(|| self.suppress.join(";").into()),
            ),
            (Variable::REPORT, self.report.clone().map(Into::into)),
            (Variable::SUMMARY, switch(self.summary)),
            (Variable::PLACEMENT, switch(self.placement)),
            (Variable::TRACE, self.trace.clone().map(Into::into)),
            (Variable::SHUFFLE, self.shuffle.map(|seed| seed.to_string().into())),
        ];
        options.into_iter().filter_map(|(variable, value)| Some((variable, value?)))
    }

    pub fn is_for_hardware(&self) -> Result<bool> {
        Ok(self.hardware.choice()? != Choice::Off)
    }

    /// Lays the options over the environment, and checks the result.
    ///
    /// On real hardware, an option that needs virtual cards is refused. Its variable is ignored, so
    /// that one job script serves both kinds of run.
    pub fn config(&self) -> Result<Config> {
        let is_for_hardware = self.is_for_hardware()?;
        let is_usable = |variable: Variable| !is_for_hardware || variable.acts_on_calls();
        let mut variables = checked_variables().filter(is_usable);
        for (variable, value) in self.given() {
            if !is_usable(variable) {
                let option = variable.to_string().replace("ZEMOCK_", "--").to_lowercase();
                bail!("{option} cannot work on real hardware; nothing was run");
            }
            variables.set(variable, value);
        }
        if self.no_sysfs || is_for_hardware {
            variables.set(Variable::SYSFS, "0".into());
        }
        Ok(Config::parse(&variables)?)
    }

    /// Gives `command` the variables that stand for these options.
    pub fn pass_to(&self, command: &mut Command, config: &Config) -> Result<()> {
        command.envs(self.given().filter(|(variable, _)| PASSED_ON.contains(variable)));
        match self.hardware.choice()? {
            Choice::Off => {}
            Choice::On => _ = command.env(Variable::HARDWARE, "1"),
            Choice::Other(loader) => _ = command.env(Variable::HARDWARE, loader),
        }
        if config.check {
            command.env(Variable::CHECK, "1").envs([environment::for_checks()?]);
        }
        Ok(())
    }
}
