//! The runtime driven from Rust, with no C boundary and no global state.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use zemock_abi::*;
use zemock_exec::Address;
use zemock_node::{Node, NodeName};
use zemock_runtime::memory::{Placement, Request};
use zemock_runtime::observer::*;
use zemock_runtime::operation::Transfer;
use zemock_runtime::scheduler::Timeout;
use zemock_runtime::*;
use zemock_topology::{Description, Environment};

/// A runtime on a node of its own, with a context and an immediate list on its first device.
struct Fixture {
    list: List,
    context: Arc<Context>,
    runtime: Runtime,
}

impl Fixture {
    fn new(options: Options) -> Self {
        let description = Description::read("max1550".as_ref()).expect("a preset");
        let topology = Arc::new(description.parse(std::iter::empty()).expect("a valid preset"));
        let node = Node::create(NodeName::for_this_process("test"), &description, &topology, 1)
            .expect("a node");
        let member = node.join().expect("a free slot");
        let runtime = Runtime::new(
            &topology,
            &Environment::from_lookup(|_| None),
            member,
            node.journal(),
            options,
        );
        let driver =
            runtime.start_drivers(DriverKinds { gpu: true, npu: false }).expect("a GPU")[0];
        let context = runtime.create_context(driver, Vec::new()).expect("a context");
        let queue = Queue::new(context.clone(), context.first_device(), &Default::default(), None);
        Self { list: List::immediate(queue.expect("a queue")), context, runtime }
    }

    fn on_device(&self, size: u64) -> Address {
        let placement = Placement::Device(self.list.device().clone());
        self.context.allocate(Request::unlimited(size, placement)).expect("room")
    }

    fn event(&self) -> Arc<Event> {
        let desc = ze_event_pool_desc_t { count: 1, ..Default::default() };
        let pool = EventPool::new(self.context.clone(), None, &desc, None).expect("a pool");
        Arc::new(Event::in_pool(pool, 0, Scopes { signal: 0, wait: 0 }).expect("an event"))
    }

    fn finish(&self) -> Result<()> {
        self.list.queue()?.wait(Timeout::FOREVER)
    }

    fn read(&self, from: Address) -> Result<[u8; 4]> {
        let mut bytes = [0; 4];
        let copy =
            Transfer::linear(self.list.memory(), Address(bytes.as_mut_ptr() as u64), from, 4)?;
        self.list.append(copy, Dependencies::default())?;
        self.finish().map(|()| bytes)
    }
}

#[test]
fn two_runtimes_share_nothing() {
    let [one, other] = [(); 2].map(|()| Fixture::new(Options::default()));
    let before = other.list.device().free_memory();
    let memory = one.on_device(1 << 20);
    one.list.fill(memory, 1 << 20, b"ab", Dependencies::default()).unwrap();
    assert_eq!(&one.read(memory).unwrap(), b"abab");
    assert_eq!(one.list.device().free_memory(), before - (1 << 20));
    assert_eq!(other.list.device().free_memory(), before);
    assert_eq!(other.read(memory).unwrap_err().kind, ErrorKind::InvalidArgument);
}

#[test]
fn dropping_a_runtime_fails_its_work_and_frees_all() {
    let fixture = Fixture::new(Options::default());
    let (never, done) = (fixture.event(), fixture.event());
    let events = Dependencies { signal: Some(done.clone()), waits: vec![never].into() };
    fixture.list.fill(fixture.on_device(64), 64, b"x", events).unwrap();
    let (memory, card) =
        (Arc::downgrade(fixture.context.memory()), Arc::downgrade(&fixture.runtime.cards()[0]));
    drop(fixture);
    assert_eq!(done.wait(Timeout::FOREVER).unwrap_err().kind, ErrorKind::DeviceLost);
    drop(done);
    // The threads hold the last references, and end by themselves.
    let is_gone = || memory.strong_count() + card.strong_count() == 0;
    for _ in (0..60_000).take_while(|_| !is_gone()) {
        std::thread::sleep(Duration::from_millis(1));
    }
    assert!(is_gone());
}

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Vec<String>>>);

impl Recorder {
    fn note(&self, text: impl Into<String>) {
        self.0.lock().expect("no panic").push(text.into());
    }
}

impl Observer for Recorder {
    fn allocated(&self, allocation: &AllocationInfo) {
        self.note(format!("allocated {}", allocation.size));
    }

    fn deallocated(&self, allocation: &AllocationInfo) {
        self.note(format!("deallocated {}", allocation.size));
    }

    fn releasing(&self, object: Release) {
        self.note(if matches!(object, Release::Memory(_)) {
            "releasing memory"
        } else {
            "releasing"
        });
    }

    fn submitted(
        &self,
        Submission { command, waits, allocations, .. }: &Submission,
    ) -> Option<Box<dyn CommandObserver>> {
        self.note(format!(
            "submitted {command} with {} wait and {} allocation",
            waits.len(),
            allocations.len()
        ));
        Some(Box::new(self.clone()))
    }

    fn host_signals(&self, _: &SignalInfo) {
        self.note("host signals");
    }

    fn host_saw(&self, _: &SignalInfo) {
        self.note("host saw");
    }
}

impl CommandObserver for Recorder {
    fn waited(&mut self, _: &SignalInfo, _: &SignalInfo) {
        self.note("waited");
    }

    fn finished(self: Box<Self>, end: &Completion) {
        self.note(if end.has_failed { "failed" } else { "finished" });
    }
}

#[test]
fn an_observer_hears_of_each_event_in_order() {
    let recorder = Recorder::default();
    let fixture =
        Fixture::new(Options { observer: Some(Arc::new(recorder.clone())), ..Default::default() });
    let (memory, gate) = (fixture.on_device(64), fixture.event());
    fixture
        .list
        .fill(memory, 64, b"x", Dependencies { signal: None, waits: vec![gate.clone()].into() })
        .unwrap();
    gate.signal_from_host().unwrap();
    fixture.finish().unwrap();
    fixture.context.free(memory, FreePolicy::Immediate).unwrap();
    let expected = [
        "allocated 64",
        "submitted a fill on card 0 tile 0 c-slice 0 with 1 wait and 1 allocation",
        "host signals",
        "waited",
        "finished",
        "host saw",
        "releasing memory",
        "deallocated 64",
    ];
    assert_eq!(*recorder.0.lock().unwrap(), expected);
}
