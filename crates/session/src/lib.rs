//! A process's use of zemock, from its first init call to its exit.
//!
//! A [`Session`] reads the environment, finds the node that the process belongs on, and starts a
//! runtime with the observers that the user has asked for. At the end it closes the outputs and
//! sees to the exit status. This is all that depends on being one whole process, and so it is kept
//! out of the runtime.

pub mod fork;
pub mod pooling;

mod binding;
mod checkpoint;
mod dump;
mod membership;
mod outputs;
mod role;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use zemock_abi::Show;
use zemock_check::{Argument, CallLog, CallSites, Checks, FanOut, Findings, Tracer};
use zemock_config::{Config, Native, Variable, Variables, recover_variables};
use zemock_exec::{InstructionSet, builtin};
use zemock_os::HostTime;
use zemock_output::{OutputPaths, Tables};
use zemock_report::Record;
use zemock_runtime::message::say;
use zemock_runtime::module::opencl_c::Compiler;
use zemock_runtime::observer::Observer;
use zemock_runtime::{Error, Options, Result, Runtime, ensure, error};
use zemock_topology::{Description, Environment, FaultRule, Preset, Topology, View};

pub use checkpoint::Checkpoints;
use membership::Run;
use outputs::Outputs;
pub use role::Role;

pub struct Session {
    pub runtime: Arc<Runtime>,
    run: Option<Run>,
    outputs: Arc<Outputs>,
    checks: Option<Checks>,
    tracer: Option<Arc<Tracer>>,
    log: Option<CallLog>,
    call_sites: Option<CallSites>,
}

impl Session {
    /// The environment is read here and not at load, because clients set it just before their first
    /// init call. `can_forward` says whether the library has the feature `hardware`.
    pub fn start(can_forward: bool) -> Result<Self> {
        fork::install_handler();
        let role = Role::find();
        let mut variables = Variables::from_environment();
        recover_variables(&mut variables);
        let run = Run::find(&variables).filter(|_| role != Role::DriverBehindForwarder);
        if let Some(run) = run.as_ref().filter(|_| role == Role::Mock) {
            ensure!(
                !run.wants_hardware(),
                Uninitialized,
                "this run is for real hardware, but the process has lost ZEMOCK_HARDWARE"
            );
            run.record_init();
        }
        ensure!(
            role != Role::Forwarder || can_forward,
            Uninitialized,
            "ZEMOCK_HARDWARE is set, but this library was built without the cargo feature `hardware`"
        );

        // All that the user has asked for is checked before any file is changed.
        let topology_file = topology_file(&variables);
        let config = Config::parse(&variables.filter(|it| role.uses(it))).map_err(init_error)?;
        let description = match role {
            Role::Forwarder => Description::of_hardware(),
            _ => Description::read(config.topology_or_default()).map_err(init_error)?,
        };
        let topology = Arc::new(description.parse(builtin::names()).map_err(init_error)?);
        let rules = FaultRule::parse_all(&config.fault, &topology).map_err(init_error)?;
        let inputs = topology_file.as_deref().map(|file| (file, "the topology"));
        let paths = OutputPaths::new(&config, inputs.as_slice()).map_err(init_error)?;

        let dumps = config.dump.as_deref().map(dump::open).transpose()?;
        let member = membership::join(run.as_ref(), config.node.as_ref(), &description, &topology)?;
        let files = paths.open(say).map_err(init_error)?;
        let environment = Environment::of_this_process();
        let binding = binding::of_this_process(&View::new(&topology, &environment));
        let tables = Tables::of(&config);
        let outputs = Arc::new(Outputs::new(files, tables, binding, member.clone(), run.as_ref()));
        outputs.record_binding();
        let checks = config.check.then(|| {
            pooling::turn_off();
            Checks::new(Findings::new(outputs.clone(), config.suppress))
        });
        let tracer = outputs.trace().map(|file| Tracer::new(file.clone(), member.process().name()));

        let options = Options {
            observer: combine(checks.as_ref(), tracer.clone()),
            memory: if config.check { zemock_check::MEMORY_OPTIONS } else { Default::default() },
            shuffle: config.shuffle,
            interpret_only: config.native == Native::Off,
            instruction_limit: match config.native {
                Native::Off | Native::Best => None,
                Native::Avx2 => Some(InstructionSet::Avx2),
                Native::Avx512 => Some(InstructionSet::Avx512),
            },
            dumps,
            compiler: Compiler {
                search_path: config.opencl_path,
                cache_folder: zemock_config::cache_folder().map(|folder| folder.join("opencl")),
            },
        };
        let on_this_host = config.node.map(|_| with_host_serial(&topology));
        let runtime = Arc::new(Runtime::new(
            on_this_host.as_ref().unwrap_or(&topology),
            &environment,
            member,
            outputs.journal.clone(),
            options,
        ));
        runtime.faults().arm_at_start(topology.faults.iter().cloned().chain(rules))?;
        if let Some(checks) = &checks {
            checks.attach(&runtime);
        }
        if run.is_none() {
            outputs.write_report();
        }
        Ok(Self {
            runtime,
            run,
            outputs,
            checks,
            tracer,
            log: config.log.map(|pattern| CallLog { pattern }),
            call_sites: config.call_sites.then(CallSites::default),
        })
    }

    /// Whether a call needs more than its body: fault rules, the log, the trace or `zemock sweep`.
    #[inline]
    pub fn intercepts_calls(&self) -> bool {
        self.runtime.faults().are_armed()
            || self.log.is_some()
            || self.tracer.is_some()
            || self.call_sites.is_some()
    }

    pub fn call_begins(&self, function: &'static str) {
        if let Some(site) = self.call_sites.as_ref().and_then(|sites| sites.count(function)) {
            self.outputs.record(&Record::CallSite(site));
        }
    }

    pub fn call_ends(
        &self,
        function: &str,
        start: HostTime,
        arguments: &[Argument],
        result: &dyn Show,
        is_success: bool,
    ) {
        if self.tracer.is_some() || self.log.is_some() {
            let result = CallLog::result_text(result);
            if let Some(tracer) = &self.tracer {
                tracer.call(function, start, &result);
            }
            if let Some(log) = &self.log {
                log.print(function, arguments, &result, is_success);
            }
        }
    }

    /// Says whether the error has been shown as a finding.
    pub fn call_failed(&self, function: &str, error: &Error) -> bool {
        self.checks.as_ref().is_some_and(|checks| checks.call_failed(function, error))
    }

    /// Tells the command that the program has reached its real devices.
    pub fn record_init(&self) {
        if let Some(run) = &self.run {
            run.record_init();
        }
    }

    /// Called as the process ends. `handles` counts, by their kind, those that are left. Nothing is
    /// torn down, since applications call us from their destructors.
    pub fn finish(&self, handles: impl FnOnce() -> BTreeMap<&'static str, usize>) {
        if let Some(checks) = &self.checks {
            checks.finish(&handles());
        }
        self.outputs.close();
        self.runtime.memory().hide_untouched_from_valgrind();
    }
}

/// Whether core handles are to serve as sysman handles. Clients set this between init calls.
pub fn wants_legacy_sysman() -> bool {
    std::env::var_os("ZES_ENABLE_SYSMAN").is_some_and(|on| on == "1")
}

/// Makes the init call fail.
fn init_error(why: impl Display) -> Error {
    error!(Uninitialized, "{why}")
}

/// The topology's path, unless it is a preset.
fn topology_file(variables: &Variables) -> Option<PathBuf> {
    let name = variables.get(Variable::TOPOLOGY)?;
    Preset::named(&name.to_string_lossy()).is_err().then(|| name.into())
}

/// One observer that stands for all, or none if there is nothing to observe.
fn combine(checks: Option<&Checks>, tracer: Option<Arc<Tracer>>) -> Option<Arc<dyn Observer>> {
    let checks = checks.iter().flat_map(|checks| checks.observers()).cloned();
    let all = FanOut(checks.chain(tracer.map(|tracer| tracer as _)).collect());
    (!all.0.is_empty()).then(|| Arc::new(all) as _)
}

/// Each host of a job has a node of the same name, and their cards must have different UUIDs.
fn with_host_serial(topology: &Topology) -> Topology {
    let (mut own, serial) = (topology.clone(), zemock_node::host_serial());
    own.cards.iter_mut().for_each(|card| card.serial = serial);
    own
}
