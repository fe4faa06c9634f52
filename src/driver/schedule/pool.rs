//! Threads that start on demand and sleep when there is nothing to do.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use once_cell::sync::Lazy;
use parking_lot::{Condvar, Mutex, MutexGuard};
use zemock_os::page_fault::without_async_signals;

use crate::error::Result;

/// Waking a sleeping thread costs more than a small launch, so a thread looks for more work, or
/// for the end of what it waits for, this long before it sleeps.
const LINGER: Duration = Duration::from_micros(100);
/// Applications choose their own functions' needs, and this is what they get on a main thread.
const STACK_SIZE: usize = 8 << 20;

pub static CORES: Lazy<NonZeroUsize> =
    Lazy::new(|| std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN));

/// For our own work, which comes in short slices and never blocks.
pub static WORKERS: Lazy<Pool> = Lazy::new(|| Pool::new("zemock-worker", CORES.get()));

/// For what may block for ever, such as the application's functions. Each job gets a thread,
/// by way of [`Pool::vacancy`].
pub static CALLERS: Lazy<Pool> = Lazy::new(|| Pool::new("zemock-host", usize::MAX));

pub type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    /// The pool that this thread serves, if any.
    static HOME: Cell<*const Pool> = const { Cell::new(std::ptr::null()) };
}

pub struct Pool {
    name: &'static str,
    limit: usize,
    state: Mutex<State>,
    wake: Condvar,
    /// The length of `State::ready`, for lingering threads to watch without the lock.
    ready: AtomicUsize,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Job>,
    /// Keyed by time, and by a serial number to keep equal times apart.
    timers: BTreeMap<(Instant, u64), Job>,
    serial: u64,
    threads: usize,
    lingering: usize,
}

/// A thread that is free for one job.
pub struct Vacancy {
    pool: &'static Pool,
    state: MutexGuard<'static, State>,
}

impl Vacancy {
    pub fn fill(mut self, job: Job) {
        self.state.ready.push_back(job);
        self.pool.ready.store(self.state.ready.len(), Relaxed);
    }
}

impl Pool {
    fn new(name: &'static str, limit: usize) -> Self {
        Self { name, limit, state: Mutex::default(), wake: Condvar::new(), ready: 0.into() }
    }

    /// Makes sure of one thread, which is all that pushed jobs need. Threads never end.
    pub fn staff(&'static self) -> Result<()> {
        let mut state = self.state.lock();
        if state.threads == 0 { self.hire(&mut state) } else { Ok(()) }
    }

    pub fn vacancy(&'static self) -> Result<Vacancy> {
        let mut state = self.state.lock();
        if state.ready.len() >= state.lingering && !self.wake.notify_one() {
            self.hire(&mut state)?;
        }
        Ok(Vacancy { pool: self, state })
    }

    pub fn push(&'static self, job: Job) {
        self.add(job, VecDeque::push_back);
    }

    pub fn push_first(&'static self, job: Job) {
        self.add(job, VecDeque::push_front);
    }

    fn add(&'static self, job: Job, insert: fn(&mut VecDeque<Job>, Job)) {
        let mut state = self.state.lock();
        insert(&mut state.ready, job);
        self.ready.store(state.ready.len(), Relaxed);
        if state.ready.len() > state.lingering {
            self.rouse(state);
        }
    }

    pub fn push_at(&'static self, time: Instant, job: Job) {
        let mut state = self.state.lock();
        state.serial += 1;
        let key = (time, state.serial);
        state.timers.insert(key, job);
        // One of our own threads looks at the timers itself before it sleeps.
        if !std::ptr::eq(HOME.get(), self) {
            self.rouse(state);
        }
    }

    pub fn has_work(&self) -> bool {
        self.ready.load(Relaxed) > 0
    }

    /// Lends the calling thread for one job, if one is ready.
    pub fn help(&self) -> bool {
        let job = self.has_work().then(|| self.take(&mut self.state.lock())).flatten();
        job.map(|job| job()).is_some()
    }

    fn take(&self, state: &mut State) -> Option<Job> {
        while let Some(timer) = state.timers.first_entry()
            && timer.key().0 <= Instant::now()
        {
            state.ready.push_back(timer.remove());
        }
        let job = state.ready.pop_front();
        self.ready.store(state.ready.len(), Relaxed);
        job
    }

    fn rouse(&'static self, mut state: MutexGuard<State>) {
        if !self.wake.notify_one() && state.threads < self.limit {
            let _the_others_will_do = self.hire(&mut state);
        }
    }

    fn hire(&'static self, state: &mut State) -> Result<()> {
        let thread = std::thread::Builder::new().name(self.name.into()).stack_size(STACK_SIZE);
        // It inherits the mask, and must not take signals meant for the application's threads.
        without_async_signals(|| thread.spawn(|| self.serve())).map_err(|why| {
            error!(OutOfHostMemory, "cannot start a thread (see ulimit -u and -v): {why}")
        })?;
        state.threads += 1;
        Ok(())
    }

    fn serve(&self) {
        HOME.set(self);
        super::threads::enlist();
        keep_tls_reachable();
        let mut state = self.state.lock();
        let mut was_busy = false;
        loop {
            if let Some(job) = self.take(&mut state) {
                let timers = state.serial;
                MutexGuard::unlocked(&mut state, job);
                // A job that only set a timer is polling, and must not keep a core awake.
                was_busy = state.serial == timers;
            } else if std::mem::take(&mut was_busy) {
                state.lingering += 1;
                MutexGuard::unlocked(&mut state, || linger(|| self.has_work()));
                state.lingering -= 1;
            } else if let Some((&(time, _), _)) = state.timers.first_key_value() {
                self.wake.wait_until(&mut state, time);
            } else {
                self.wake.wait(&mut state);
            }
        }
    }
}

/// Watches for `condition` briefly, and says whether it came true.
pub fn linger(condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < LINGER {
        for _ in 0..32 {
            if condition() {
                return true;
            }
            std::hint::spin_loop();
        }
        // Whoever we wait for may need this very core.
        std::thread::yield_now();
    }
    false
}

/// Our threads never end, and glibc has only a pointer into the middle of each one's table of
/// thread-local storage. Without one to its start, valgrind reports the table as possibly lost.
fn keep_tls_reachable() {
    const HEADER: usize = 16;
    static TABLES: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    let table: usize;
    // SAFETY: every thread has a control block, and the word is never used as a pointer.
    unsafe { std::arch::asm!("mov {}, fs:[8]", out(reg) table, options(nostack, readonly)) };
    TABLES.lock().push(table.wrapping_sub(HEADER));
}
