//! Starts and supervises child processes, for the `zemock` command.
//!
//! To whoever signals or waits for `zemock run`, the command must seem to be the program that it
//! runs. So [`Child`] passes signals on, and [`exit_like`] copies the program's end.

use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, mem};

use rustix::process::{
    DumpableBehavior, Pid, Resource, Rlimit, Signal, getpid, getppid, kill_process,
    kill_process_group, set_dumpable_behavior, set_parent_process_death_signal, setrlimit,
};

use crate::signal::SignalSet;
use crate::startup;

/// Job control reaches the whole process group, and must stop this process too for the shell to notice.
const JOB_CONTROL: [c_int; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];
const CRASHES: [c_int; 5] =
    [libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGFPE, libc::SIGSEGV];
/// A shell reports a death by signal as this plus the signal's number.
const SHELL_SIGNAL_BASE: c_int = 128;

/// A running program that gets the signals which are sent to this process.
pub struct Child {
    process: std::process::Child,
    /// Blocked since before the program started, so none is lost or kills this process.
    signals: SignalSet,
    /// It holds the files that the program's descendants may look for in this process.
    _command: Command,
}

impl Child {
    /// The caller has one thread, since another would take the signals.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let signals = SignalSet::all_except(&JOB_CONTROL);
        let (inherited_mask, parent) = (signals.block(), getpid());
        let prepare = move || {
            // SIGKILL cannot be passed on, and a timeout must not leave the program running.
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            if getppid() != Some(parent) {
                let _ = kill_process(getpid(), Signal::KILL);
            }
            inherited_mask.set_as_mask();
            Ok(())
        };
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe { startup::restore_signals(&mut command).pre_exec(prepare) };
        Ok(Self { process: command.spawn()?, signals, _command: command })
    }

    /// Passes signals on until the program ends.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.process.try_wait()? {
                return Ok(status);
            }
            self.forward_next_signal();
        }
    }

    fn forward_next_signal(&self) {
        let pid = self.process.id() as libc::pid_t;
        // SAFETY: `info` is plain data, and its sender is read only for signals that have one.
        // `pid` is still the program's, because that has not been reaped.
        unsafe {
            let mut info = mem::zeroed();
            let signal = libc::sigwaitinfo(&self.signals.0, &mut info);
            let is_for_the_program = match signal {
                -1 | libc::SIGCHLD => false,
                _ if info.si_code <= libc::SI_USER => info.si_pid() != pid,
                // A terminal sends these to the whole group, but a hang-up to a session's leader alone.
                libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH => false,
                libc::SIGHUP => libc::getsid(0) == libc::getpid(),
                _ => true,
            };
            if is_for_the_program {
                libc::kill(pid, signal);
            }
        }
    }
}

/// Lets the user end this process again, once the program has ended. Signals that came for the
/// program are dropped.
pub fn accept_interrupts() {
    let interrupts = SignalSet::of(&[libc::SIGINT, libc::SIGTERM]);
    interrupts.discard_pending();
    interrupts.unblock();
}

/// Gives the program's exit code, or dies of the signal that it died of.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or_default() as u8);
    };
    // A core dump of this process would replace the program's.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: nothing is left to do that the signal could interrupt.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        SignalSet::of(&[signal]).unblock();
        libc::raise(signal);
    }
    // The first process of a container cannot kill itself, so it says it as a shell would.
    ExitCode::from((SHELL_SIGNAL_BASE + signal) as u8)
}

/// The signal that ended a process, or the crash that a shell reports of its own child.
pub fn fatal_signal(status: ExitStatus) -> Option<c_int> {
    let reported = status.code().map(|code| code - SHELL_SIGNAL_BASE);
    status.signal().or(reported.filter(|signal| CRASHES.contains(signal)))
}

/// A program that is expected to crash or hang. It has a process group of its own, dumps no core,
/// and dies with this process.
pub struct ProcessGroup(std::process::Child);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let prepare = || {
            // In a group of its own, it would miss the interrupt that ends this process.
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
            Ok(())
        };
        // SAFETY: both calls are async-signal-safe.
        unsafe { command.process_group(0).pre_exec(prepare) }.spawn().map(Self)
    }

    /// Gives the status of the group's leader. If that takes too long, kills the group and gives None.
    pub fn wait_or_kill(mut self, timeout: Duration) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        while start.elapsed() < timeout {
            if let Some(status) = self.0.try_wait()? {
                return Ok(Some(status));
            }
            std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(50)));
        }
        // The leader has not been reaped, so the group's number is still its own.
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        self.0.wait()?;
        Ok(None)
    }
}
