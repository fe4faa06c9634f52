//! The process that makes the calls. A scenario gets a [`Client`], whose methods are the functions of
//! the API, and which writes each call to the transcript.

mod calls;
mod events;
mod fields;
mod modules;
mod objects;

use std::cell::{Cell, RefCell};
use std::ops::Range;

use libloading::os::unix::Library;
use zemock_abi::*;

pub use calls::INTEL_FUNCTIONS;
pub use events::{count_call, do_nothing};
pub use modules::spirv;

use crate::side::Job;
use crate::transcript::Writer;

pub struct Client {
    pub driver: ze_driver_handle_t,
    /// Those that the driver lists, and then their sub-devices.
    pub devices: Vec<ze_device_handle_t>,
    /// One of them, and a new context with them all, for this run.
    pub device: ze_device_handle_t,
    pub context: ze_context_handle_t,
    loader: Library,
    /// None outside a run.
    transcript: Option<Writer>,
    /// The seed, and how many numbers have been drawn.
    random: Cell<(u64, u64)>,
    names: RefCell<Vec<(Range<usize>, String)>>,
}

pub fn serve(job: Job) {
    let mut client = Client::start();
    for (scenario, seed) in job.area.runs(job.seeds).skip(job.first_run) {
        let transcript = Writer::append_to(&job.transcript);
        transcript.run(scenario.name, seed);
        client.transcript = Some(transcript);
        client.random.set((seed, 0));
        client.names.get_mut().clear();
        for (index, device) in client.devices.iter().enumerate() {
            client.name(device.0, 1, format!("device{index}"));
        }
        client.device = client.pick(&client.devices);
        let desc = ze_context_desc_t::tagged();
        let context =
            client.make("context", |out| client.zeContextCreate(client.driver, &desc, out));
        client.context = context.expect("a plain context is made");
        (scenario.run)(&client);
    }
    // SAFETY: it takes any status. Intel's driver may crash as it cleans up what scenarios have left.
    unsafe { libc::_exit(0) }
}

impl Client {
    fn start() -> Self {
        let name = SONAME.to_str().expect("the name is text");
        let mut client = Self {
            driver: Default::default(),
            devices: Vec::new(),
            device: Default::default(),
            context: Default::default(),
            // SAFETY: a loader's constructors need nothing of us.
            loader: unsafe { Library::new(name) }.expect("there is a loader"),
            transcript: None,
            random: Cell::default(),
            names: RefCell::default(),
        };
        assert_eq!(client.zeInit(0), ZE_RESULT_SUCCESS);
        client.driver = client.all(|count, out| client.zeDriverGet(count, out))[0];
        let roots = client.all(|count, out| client.zeDeviceGet(client.driver, count, out));
        let tiles = |&root| client.all(|count, out| client.zeDeviceGetSubDevices(root, count, out));
        client.devices = roots.iter().copied().chain(roots.iter().flat_map(tiles)).collect();
        client
    }

    /// A random number below `limit`. Both sides draw the same, as long as they ask alike.
    pub fn below(&self, limit: usize) -> usize {
        let (seed, drawn) = self.random.get();
        self.random.set((seed, drawn + 1));
        (zemock_topology::splitmix64(seed, drawn) % limit as u64) as usize
    }

    pub fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// The ordinary value three times in four, and else one from the boundaries.
    pub fn mostly<T: Clone>(&self, ordinary: T, boundaries: &[T]) -> T {
        if self.one_in(4) { self.pick(boundaries) } else { ordinary }
    }

    /// Has the transcript call these addresses by a name, which is the same on both sides.
    pub fn name(&self, start: usize, size: usize, name: impl Into<String>) {
        self.names.borrow_mut().push((start..start.saturating_add(size.max(1)), name.into()));
    }

    /// Puts names in place of the addresses that have one.
    fn with_names(&self, text: &str) -> String {
        let (names, mut parts) = (self.names.borrow(), text.split("0x"));
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |text, part| {
            let end = part.find(|it: char| !it.is_ascii_hexdigit()).unwrap_or(part.len());
            let address = usize::from_str_radix(&part[..end], 16).unwrap_or(0);
            let rest = &part[end..];
            match names.iter().rev().find(|(range, _)| address > 0 && range.contains(&address)) {
                Some((range, name)) if address == range.start => format!("{text}{name}{rest}"),
                Some((range, name)) => format!("{text}{name}+{}{rest}", address - range.start),
                None => format!("{text}0x{part}"),
            }
        })
    }
}
