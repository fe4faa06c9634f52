//! Threads that start on demand, and sleep when there is nothing to do.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use once_cell::sync::Lazy;
use parking_lot::{Condvar, Mutex, MutexGuard};
use zemock_os::thread::{self, ThreadId};

use crate::error::Result;

/// Waking a sleeping thread costs more than a small launch. So a thread spins this long before it
/// sleeps, looking for more work or for the end of what it waits for.
const SPIN_TIME: Duration = Duration::from_micros(100);

pub type Job = Box<dyn FnOnce() + Send>;

thread_local! {
    /// The pool that this thread serves, if any.
    static OWN_POOL: Cell<*const Shared> = const { Cell::new(std::ptr::null()) };
}

/// A handle of a pool. Its threads end only after [`ThreadPool::shut_down`].
#[derive(Clone)]
pub struct ThreadPool(Arc<Shared>);

struct Shared {
    name: &'static str,
    /// Lazy, because MPI pins a process to its cores after the init call.
    limit: Lazy<NonZeroUsize>,
    state: Mutex<State>,
    wake: Condvar,
    /// The length of `State::ready`, for spinning threads to watch without the lock.
    ready: AtomicUsize,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Job>,
    /// Keyed by time, and by a serial number to keep equal times apart.
    timers: BTreeMap<(Instant, u64), Job>,
    timers_set: u64,
    started: usize,
    ids: Vec<ThreadId>,
    spinning: usize,
    is_shut_down: bool,
}

/// A thread that is free for one job.
pub struct ReservedThread<'a> {
    pool: &'a Shared,
    state: MutexGuard<'a, State>,
}

impl ReservedThread<'_> {
    pub fn run(mut self, job: Job) {
        self.state.ready.push_back(job);
        self.pool.ready.store(self.state.ready.len(), Relaxed);
    }
}

impl ThreadPool {
    pub fn one_per_core(name: &'static str) -> Self {
        Self::new(name, || std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN))
    }

    pub fn unbounded(name: &'static str) -> Self {
        Self::new(name, || NonZeroUsize::MAX)
    }

    fn new(name: &'static str, limit: fn() -> NonZeroUsize) -> Self {
        let (limit, state) = (Lazy::new(limit), Mutex::default());
        Self(Arc::new(Shared { name, limit, state, wake: Condvar::new(), ready: 0.into() }))
    }

    /// How many threads it may have.
    pub fn limit(&self) -> NonZeroUsize {
        *self.0.limit
    }

    pub fn threads(&self) -> Vec<ThreadId> {
        self.0.state.lock().ids.clone()
    }

    /// One thread is all that pushed jobs need.
    pub fn ensure_one_thread(&self) -> Result<()> {
        let mut state = self.0.state.lock();
        if state.started == 0 { self.start_thread(&mut state) } else { Ok(()) }
    }

    /// For a job that must not wait for another to end.
    pub fn reserve_thread(&self) -> Result<ReservedThread<'_>> {
        let mut state = self.0.state.lock();
        if state.ready.len() >= state.spinning && !self.0.wake.notify_one() {
            self.start_thread(&mut state)?;
        }
        Ok(ReservedThread { pool: &self.0, state })
    }

    pub fn push(&self, job: Job) {
        self.add(job, VecDeque::push_back);
    }

    pub fn push_first(&self, job: Job) {
        self.add(job, VecDeque::push_front);
    }

    fn add(&self, job: Job, insert: fn(&mut VecDeque<Job>, Job)) {
        let mut state = self.0.state.lock();
        insert(&mut state.ready, job);
        self.0.ready.store(state.ready.len(), Relaxed);
        if state.ready.len() > state.spinning {
            self.wake_or_start_thread(state);
        }
    }

    pub fn push_at(&self, time: Instant, job: Job) {
        let mut state = self.0.state.lock();
        state.timers_set += 1;
        let key = (time, state.timers_set);
        state.timers.insert(key, job);
        // One of our own threads looks at the timers itself before it sleeps.
        if OWN_POOL.get() != Arc::as_ptr(&self.0) {
            self.wake_or_start_thread(state);
        }
    }

    pub fn has_work(&self) -> bool {
        self.0.ready.load(Relaxed) > 0
    }

    /// Lends the calling thread for one job, and says whether one was ready.
    pub fn help(&self) -> bool {
        let job = self.has_work().then(|| self.take(&mut self.0.state.lock())).flatten();
        job.map(|job| job()).is_some()
    }

    /// Drops the timers, and has each thread end when it has no job.
    pub fn shut_down(&self) {
        let mut state = self.0.state.lock();
        state.is_shut_down = true;
        let _timers = std::mem::take(&mut state.timers);
        self.0.wake.notify_all();
        drop(state);
    }

    fn take(&self, state: &mut State) -> Option<Job> {
        while let Some(timer) = state.timers.first_entry()
            && timer.key().0 <= Instant::now()
        {
            state.ready.push_back(timer.remove());
        }
        let job = state.ready.pop_front();
        self.0.ready.store(state.ready.len(), Relaxed);
        job
    }

    fn wake_or_start_thread(&self, mut state: MutexGuard<State>) {
        if !self.0.wake.notify_one() && state.started < self.limit().get() {
            let _the_others_will_do = self.start_thread(&mut state);
        }
    }

    fn start_thread(&self, state: &mut State) -> Result<()> {
        let pool = self.clone();
        thread::spawn(self.0.name, move || pool.serve()).map_err(|why| {
            error!(OutOfHostMemory, "cannot start a thread (see ulimit -u and -v): {why}")
        })?;
        state.started += 1;
        Ok(())
    }

    fn serve(&self) {
        OWN_POOL.set(Arc::as_ptr(&self.0));
        let mut state = self.0.state.lock();
        state.ids.push(ThreadId::current());
        let mut was_busy = false;
        loop {
            if let Some(job) = self.take(&mut state) {
                let timers_set = state.timers_set;
                MutexGuard::unlocked(&mut state, job);
                // A job that only set a timer is polling, and must not keep a core awake.
                was_busy = state.timers_set == timers_set;
            } else if state.is_shut_down {
                return;
            } else if std::mem::take(&mut was_busy) {
                state.spinning += 1;
                MutexGuard::unlocked(&mut state, || spin_until(|| self.has_work()));
                state.spinning -= 1;
            } else if let Some((&(time, _), _)) = state.timers.first_key_value() {
                self.0.wake.wait_until(&mut state, time);
            } else {
                self.0.wake.wait(&mut state);
            }
        }
    }
}

/// Watches for `condition` briefly, and says whether it came true.
pub fn spin_until(condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < SPIN_TIME {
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
