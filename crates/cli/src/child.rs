//! Runs a program so that, to whoever signals or waits for this process, it seems to be the program.

use crate::startup;
use libc::{c_int, sigset_t};
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Command, ExitCode, ExitStatus};
use std::{io, mem, ptr};

/// Job control reaches the whole process group, and must stop this process too for the shell to notice.
const JOB_CONTROL: [c_int; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

pub struct Child {
    process: std::process::Child,
    /// Blocked since before the program started, so none is lost or kills this process.
    signals: sigset_t,
    /// It holds the files that the program's descendants may look for in this process.
    _command: Command,
}

/// The file that `spawn` would execute, or the error that it would give.
pub fn find(program: &OsStr) -> io::Result<PathBuf> {
    let folders = match program.as_bytes().contains(&b'/') {
        true => "".into(),
        false => std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into()),
    };
    let mut error = libc::ENOENT;
    for path in std::env::split_paths(&folders).map(|folder| folder.join(program)) {
        let name = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the name is a C string.
        if path.is_file() && unsafe { libc::eaccess(name.as_ptr(), libc::X_OK) } == 0 {
            return Ok(path);
        }
        if path.exists() {
            error = libc::EACCES;
        }
    }
    Err(io::Error::from_raw_os_error(error))
}

pub fn spawn(mut command: Command) -> io::Result<Child> {
    // SAFETY: the sets are plain data, this process has one thread, and the closure makes only async-signal-safe calls.
    let signals = unsafe {
        let (mut signals, mut inherited) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut signals);
        for signal in JOB_CONTROL {
            libc::sigdelset(&mut signals, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &signals, &mut inherited);
        let parent = libc::getpid();
        startup::restore_signals(&mut command).pre_exec(move || {
            // SIGKILL cannot be passed on, and a timeout must not leave the program running.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if libc::getppid() != parent {
                libc::raise(libc::SIGKILL);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &inherited, ptr::null_mut());
            Ok(())
        });
        signals
    };
    Ok(Child { process: command.spawn()?, signals, _command: command })
}

impl Child {
    /// Passes signals on until the program ends.
    pub fn wait(mut self) -> io::Result<ExitStatus> {
        let pid = self.process.id() as libc::pid_t;
        loop {
            if let Some(status) = self.process.try_wait()? {
                return Ok(status);
            }
            // SAFETY: `info` is plain data, its sender is read only for signals that have one, and `pid` is still
            // the program's because it has not been reaped.
            unsafe {
                let mut info = mem::zeroed();
                let signal = libc::sigwaitinfo(&self.signals, &mut info);
                let pass_on = match signal {
                    -1 | libc::SIGCHLD => false,
                    _ if info.si_code <= libc::SI_USER => info.si_pid() != pid,
                    // A terminal sends these to the whole group, but a hang-up to a session's leader alone.
                    libc::SIGINT | libc::SIGQUIT | libc::SIGWINCH => false,
                    libc::SIGHUP => libc::getsid(0) == libc::getpid(),
                    _ => true,
                };
                if pass_on {
                    libc::kill(pid, signal);
                }
            }
        }
    }
}

/// Lets the user end this process again, once the program has ended. Signals that came for the
/// program are dropped.
pub fn accept_interrupts() {
    // SAFETY: the set is plain data.
    unsafe {
        let mut interrupts = mem::zeroed();
        libc::sigemptyset(&mut interrupts);
        libc::sigaddset(&mut interrupts, libc::SIGINT);
        libc::sigaddset(&mut interrupts, libc::SIGTERM);
        while libc::sigtimedwait(&interrupts, ptr::null_mut(), &mem::zeroed()) > 0 {}
        libc::sigprocmask(libc::SIG_UNBLOCK, &interrupts, ptr::null_mut());
    }
}

/// Gives the program's exit code, or dies of the signal that it died of.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or_default() as u8);
    };
    // SAFETY: the set is plain data, and nothing is left to do that the signal could interrupt.
    unsafe {
        // A core dump of this process would replace the program's.
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        let mut only = mem::zeroed();
        libc::sigemptyset(&mut only);
        libc::sigaddset(&mut only, signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &only, ptr::null_mut());
        libc::raise(signal);
    }
    // The first process of a container cannot kill itself, so it says it as a shell would.
    ExitCode::from(128 + signal as u8)
}
