//! Memory and launches for builtins, without a driver.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;

use zemock_exec::{
    Address, Argument, EngineLocation, Fault, Kernel, Launch, Memory, Parameter, Region, Task,
    TaskStatus,
};

#[derive(Clone, Default)]
pub struct Device {
    regions: Vec<Region>,
}

impl Memory for Device {
    fn region(&self, address: Address) -> Option<Region> {
        self.regions.iter().find(|region| region.host(address, 1).is_some()).cloned()
    }
}

impl Device {
    /// Each region has a heap block of its own, so neighbours are adjacent only in address.
    pub fn map(&mut self, address: u64, bytes: &[u8], writable: bool) {
        let block = Arc::new(bytes.iter().map(|&byte| AtomicU8::new(byte)).collect::<Vec<_>>());
        let host = block.as_ptr().cast::<u8>().cast_mut();
        // SAFETY: `block` holds the bytes, and atomics may be written through a shared pointer.
        let region =
            unsafe { Region::new(Address(address), bytes.len() as u64, host, writable, block) };
        self.regions.push(region);
    }

    pub fn host(&self, address: u64) -> *mut u8 {
        let region = self.region(Address(address));
        region.and_then(|region| region.host(Address(address), 1)).expect("a mapped address")
    }

    pub fn launch(&self, kernel: &dyn Kernel, items: u64, arguments: &[u64]) -> Launch {
        let encode = |(parameter, value): (&Parameter, &u64)| {
            let size = if let Parameter::Value { size } = parameter { *size as usize } else { 8 };
            Argument::Bytes(value.to_le_bytes()[..size].into())
        };
        assert_eq!(kernel.signature().parameters.len(), arguments.len());
        Launch {
            group_count: [items as u32, 1, 1],
            group_size: [1; 3],
            global_offset: [0; 3],
            local_fill: 0x7f,
            sub_group_size: 16,
            arguments: kernel.signature().parameters.iter().zip(arguments).map(encode).collect(),
            memory: Arc::new(self.clone()),
            engine: EngineLocation { card: 5, tile: 1, cslice: 3 },
            observer: None,
        }
    }
}

/// Runs a launch to its end with a thread per task, and returns the number of tasks.
pub fn run(kernel: &Arc<dyn Kernel>, launch: Launch, threads: usize) -> Result<usize, Fault> {
    let tasks = kernel.clone().start(launch, NonZeroUsize::new(threads).expect("a thread"));
    assert!((1..=threads).contains(&tasks.len()));
    let finish = |mut task: Box<dyn Task>| {
        while task.resume()? != TaskStatus::Done {}
        Ok(1)
    };
    std::thread::scope(|scope| {
        let running: Vec<_> =
            tasks.into_iter().map(|task| scope.spawn(move || finish(task))).collect();
        running.into_iter().map(|thread| thread.join().expect("no panic")).sum()
    })
}
