//! A process's use of zemock, from its first init call to its exit.
//!
//! A [`Session`] reads the environment, finds the node that the process belongs on, and starts a
//! runtime with the observers that the user has asked for. At the end it closes the outputs and
//! sees to the exit status. This is all that depends on being one whole process, and so it is kept
//! out of the runtime.

pub mod fork;
pub mod pooling;

mod dump;
mod membership;
mod outputs;
mod role;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use zemock_abi::Show;
use zemock_check::{Argument, CallLog, CallSites, Checks, FanOut, Findings, Tracer};
use zemock_exec::builtin;
use zemock_node::{HostTime, Variable};
use zemock_report::Record;
use zemock_runtime::observer::Observer;
use zemock_runtime::{Error, Options, Result, Runtime, ensure, error};
use zemock_topology::{DEFAULT_PRESET, Description, Environment, FaultRule, Topology};

use membership::Run;
use outputs::Outputs;
pub use role::Role;
use settings::Settings;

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
        fork::watch();
        let role = Role::find();
        let run = Run::find().filter(|_| role != Role::Behind);
        if let Some(run) = run.as_ref().filter(|_| role == Role::Mock) {
            ensure!(
                !run.wants_hardware(),
                Uninitialized,
                "this run is for real hardware, but the process has lost ZEMOCK_HARDWARE"
            );
            run.announce_arrival();
        }
        ensure!(
            role != Role::Forwarder || can_forward,
            Uninitialized,
            "ZEMOCK_HARDWARE is set, but this library was built without the cargo feature `hardware`"
        );
        let refused = |why| error!(Uninitialized, "{why}");
        let description = match role {
            Role::Forwarder => Description::of_hardware(),
            _ => Description::read(&Variable::TOPOLOGY.get().unwrap_or(DEFAULT_PRESET.into()))
                .map_err(refused)?,
        };
        let topology = Arc::new(description.parse(builtin::names()).map_err(refused)?);
        let rules = Variable::FAULT.text().filter(|_| role != Role::Behind).unwrap_or_default();
        let rules = FaultRule::parse_all(&rules, &topology).map_err(refused)?;
        let name = Variable::NODE.parsed()?.filter(|_| role != Role::Forwarder);
        let settings = Settings::read(role)?;
        let dumps = settings.dump.as_deref().map(dump::open).transpose()?;

        let member = membership::join(run.as_ref(), name.as_ref(), &description, &topology)?;
        let journal =
            run.as_ref().map_or_else(|| member.node().journal(), |run| run.journal.clone());
        let command = run.as_ref().map(|run| run.descriptor);
        let outputs = Outputs::open(
            settings.paths,
            settings.summarises,
            member.clone(),
            journal.clone(),
            command,
        )?;
        let outputs = Arc::new(outputs);
        let checks = settings.checks.then(|| {
            pooling::turn_off();
            Checks::new(Findings::new(outputs.clone(), settings.suppressions))
        });
        let tracer = outputs.timeline().map(|it| Tracer::new(it.clone(), member.process().name()));
        let options = Options {
            observer: combine(checks.as_ref(), tracer.clone()),
            memory: if checks.is_some() {
                zemock_check::MEMORY_OPTIONS
            } else {
                Default::default()
            },
            shuffle: settings.shuffle,
            interpret_only: !settings.compiles,
            dumps,
        };
        let on_this_host = name.map(|_| with_host_serial(&topology));
        let environment = Environment::from(|name| std::env::var_os(name));
        let runtime = Runtime::new(
            on_this_host.as_ref().unwrap_or(&topology),
            &environment,
            member,
            journal,
            options,
        );
        let runtime = Arc::new(runtime);
        runtime.faults().arm_at_start(topology.faults.iter().cloned().chain(rules))?;
        checks.iter().for_each(|checks| checks.attach(&runtime));
        if run.is_none() {
            outputs.write_report();
        }
        let (log, call_sites) =
            (settings.log.map(|pattern| CallLog { pattern }), settings.lists_call_sites);
        Ok(Self {
            runtime,
            run,
            outputs,
            checks,
            tracer,
            log,
            call_sites: call_sites.then(CallSites::default),
        })
    }

    /// Whether a call needs more than its body: fault rules, the log, the trace or `zemock sweep`.
    #[inline]
    pub fn watches_calls(&self) -> bool {
        self.runtime.faults().are_armed()
            || self.log.is_some()
            || self.tracer.is_some()
            || self.call_sites.is_some()
    }

    pub fn call_begins(&self, function: &'static str) {
        if let Some(site) = self.call_sites.as_ref().and_then(|sites| sites.count(function)) {
            self.outputs.record(&Record::Called(site));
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
            self.tracer.iter().for_each(|tracer| tracer.call(function, start, &result));
            self.log.iter().for_each(|log| log.print(function, arguments, &result, is_success));
        }
    }

    /// Says whether the error has been shown as a finding.
    pub fn call_failed(&self, function: &str, error: &Error) -> bool {
        self.checks.as_ref().is_some_and(|checks| checks.call_failed(function, error))
    }

    /// Tells the command that the program has reached its real devices.
    pub fn announce_arrival(&self) {
        self.run.iter().for_each(Run::announce_arrival);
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
