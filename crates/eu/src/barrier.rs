//! The barriers of a work-group. A thread first signals one, and later waits for it.
//!
//! Each signal says whether its thread is a producer, a consumer or both, and how many of each take
//! part. When all have arrived, the consumers are notified. A plain barrier is number 0, with all the
//! threads as both.

pub const BARRIERS: usize = 32;

/// What keeps a thread from going on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// Passing it uses up the notification.
    Barrier(usize),
    AnyNotification,
}

#[derive(Default)]
pub struct Barriers {
    arrivals: Vec<Arrivals>,
    /// By thread: a bit for each barrier that has notified it, and that it has not yet waited for.
    notified: Vec<u32>,
}

#[derive(Default)]
struct Arrivals {
    producers: usize,
    consumers: Vec<u32>,
}

impl Barriers {
    pub fn reset(&mut self, threads: u32) {
        self.arrivals.iter_mut().for_each(Arrivals::clear);
        self.notified.clear();
        self.notified.resize(threads as usize, 0);
    }

    /// `word` is the third of the message. Returns whether the barrier is complete.
    #[inline]
    pub fn signal(&mut self, thread: u32, word: u32) -> bool {
        let [number, role, producers, consumers] = word.to_le_bytes();
        let (number, role) = (usize::from(number) % BARRIERS, role >> 6);
        if number >= self.arrivals.len() {
            self.arrivals.resize_with(number + 1, Arrivals::default);
        }
        let arrivals = &mut self.arrivals[number];
        arrivals.producers += usize::from(role != 2);
        if role != 1 && arrivals.consumers.len() <= u8::MAX.into() {
            arrivals.consumers.push(thread);
        }
        let is_complete =
            arrivals.producers >= producers.into() && arrivals.consumers.len() >= consumers.into();
        if is_complete {
            self.release(number);
        }
        is_complete
    }

    /// Notifies the consumers that have arrived, and returns how many they are.
    fn release(&mut self, number: usize) -> usize {
        let arrivals = &mut self.arrivals[number];
        arrivals.consumers.iter().for_each(|&thread| self.notified[thread as usize] |= 1 << number);
        let count = arrivals.consumers.len();
        arrivals.clear();
        count
    }

    /// Completes every barrier, whoever is missing. Returns whether anyone was notified.
    pub fn release_all(&mut self) -> bool {
        (0..self.arrivals.len()).map(|number| self.release(number)).sum::<usize>() > 0
    }

    #[inline]
    pub fn notifications(&self, thread: u32) -> u32 {
        self.notified[thread as usize]
    }

    /// Whether a thread may go on.
    #[inline]
    pub fn pass(&mut self, thread: u32, wait: Wait) -> bool {
        let notified = &mut self.notified[thread as usize];
        let Wait::Barrier(number) = wait else { return *notified != 0 };
        std::mem::replace(notified, *notified & !(1 << number)) & 1 << number != 0
    }
}

impl Arrivals {
    fn clear(&mut self) {
        self.producers = 0;
        self.consumers.clear();
    }
}
