//! Typed handles: which object each C handle type stands for, and the way there and back.

use std::any::Any;
use std::sync::Arc;

use smallvec::SmallVec;
use zemock_abi::*;

use super::arguments::{Decode, Parameter, slice};
use super::slots::{Contents, Slot};
use super::tables;
use super::tracing::ApiTracer;
use zemock_runtime::image::{Image, Sampler};
use zemock_runtime::memory::PhysicalMemory;
use zemock_runtime::module::{BuildLog, Kernel, Module};
use zemock_runtime::sysman::*;
use zemock_runtime::*;

pub trait Object: Any + Send + Sync {
    type Raw: Copy;
    const NOUN: &'static str;
    fn raw(address: usize) -> Self::Raw;
    fn address(raw: Self::Raw) -> usize;
}

/// The objects of an array of handles.
pub type Handles<T> = SmallVec<[T; 4]>;

/// The argument of a destroy call.
pub struct Owned<T> {
    slot: &'static Slot,
    object: Arc<T>,
}

impl<T: Object> Owned<T> {
    /// Makes the handle stale. The object lives on while work or children need it.
    pub fn destroy(self) -> Result<Arc<T>> {
        let gone = || error!(NullHandle, "another thread has just destroyed this {}", T::NOUN);
        self.slot.retire().map(|_| self.object).ok_or_else(gone)
    }
}

impl<T> std::ops::Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

/// Gives a new object its handle.
pub fn create<T: Object>(object: impl Into<Arc<T>>) -> Result<T::Raw> {
    let slot = Slot::vacant(tables::HEADER)?;
    let mut contents = slot.contents.lock();
    *contents = Contents { noun: T::NOUN, object: Some(object.into()) };
    Ok(T::raw(slot.address()))
}

/// The handle of an object that getters return: made on first use, and the same ever after.
pub fn of<T: Object + AsRef<HandleCell>>(object: &Arc<T>) -> Result<T::Raw> {
    let cell: &HandleCell = (**object).as_ref();
    cell.get_or_try_init(|| create::<T>(object.clone()).map(T::address)).copied().map(T::raw)
}

/// The same for an object that lives as long as the process.
pub fn of_permanent<T: Object + AsRef<HandleCell>>(object: &Arc<T>) -> Result<T::Raw> {
    let address = (**object).as_ref().get_or_try_init(|| {
        let slot = Slot::vacant(tables::HEADER)?;
        slot.contents.lock().noun = T::NOUN;
        slot.permanent.get_or_init(|| Box::new(object.clone()));
        Ok(slot.address())
    });
    address.copied().map(T::raw)
}

#[inline]
pub fn permanent<T: Object>(raw: T::Raw, name: &str) -> Result<&'static Arc<T>> {
    let address = T::address(raw);
    let object = Slot::at(address).and_then(|slot| slot.permanent.get()?.downcast_ref());
    object.ok_or_else(|| diagnose(address, name, T::NOUN))
}

fn owned<T: Object>(raw: T::Raw, name: &str) -> Result<Owned<T>> {
    let address = T::address(raw);
    let found = Slot::at(address).and_then(|slot| {
        let object = slot.contents.lock().object.clone()?;
        Some(Owned { slot, object: object.downcast().ok()? })
    });
    found.ok_or_else(|| diagnose(address, name, T::NOUN))
}

pub fn shared<T: Object>(raw: T::Raw, name: &str) -> Result<Arc<T>> {
    owned(raw, name).map(|owned| owned.object)
}

/// Makes a handle stale, as [`Owned::destroy`] does.
pub fn destroy<T: Object>(raw: T::Raw) -> Result<Arc<T>> {
    owned::<T>(raw, "the handle")?.destroy()
}

/// Intel's driver looks for nulls in a list of events to wait for, and has its own code for them.
#[cold]
fn in_array(error: Error, parameter: Parameter) -> Error {
    let is_null = matches!(error.kind, ErrorKind::NullHandle | ErrorKind::NullPointer)
        && error.misuse.is_none();
    match parameter.name {
        "phWaitEvents" if is_null => {
            Error { kind: ErrorKind::InvalidArgument, ..error }.as_on_a_card()
        }
        _ => error,
    }
}

/// Intel's driver would crash on all but the first of these.
#[cold]
fn diagnose(address: usize, name: &str, wanted: &str) -> Error {
    let error = match Slot::at(address).map(|slot| slot.contents.lock().noun) {
        _ if address == 0 => return error!(NullHandle, "{name} is null"),
        None | Some("") => error!(NullHandle, "{name} ({address:#x}) is not a handle"),
        Some(noun) if noun == wanted => {
            error!(NullHandle, "{name} ({address:#x}) is stale: this {noun} has been destroyed")
        }
        Some(noun) => {
            error!(NullHandle, "{name} ({address:#x}) has the wrong type: {noun}, not {wanted}")
        }
    };
    error.caused_by(Misuse::BadHandle)
}

macro_rules! objects {
    ($($find:ident $held:ty: $object:ident = $raw:ident, $noun:literal;)*) => {$(
        impl Object for $object {
            type Raw = $raw;
            const NOUN: &'static str = $noun;

            fn raw(address: usize) -> $raw {
                $raw(address)
            }

            fn address(raw: $raw) -> usize {
                raw.0
            }
        }

        impl Decode<$raw> for $held {
            #[inline]
            unsafe fn decode(raw: $raw, parameter: Parameter) -> Result<Self> {
                $find(raw, parameter.name)
            }
        }

        impl Decode<$raw> for Option<$held> {
            unsafe fn decode(raw: $raw, parameter: Parameter) -> Result<Self> {
                (raw.0 != 0).then(|| $find(raw, parameter.name)).transpose()
            }
        }

        impl Decode<*mut $raw> for Handles<$held> {
            unsafe fn decode(start: *mut $raw, parameter: Parameter) -> Result<Self> {
                // SAFETY: the caller's contract.
                let handles = unsafe { slice(start, parameter.length, parameter.name) };
                let find = |handles: &[$raw]| handles.iter().map(|&raw| $find(raw, parameter.name)).collect();
                handles.and_then(find).map_err(|error| in_array(error, parameter))
            }
        }

        objects!(@destroy $find $object $raw);
    )*};
    (@destroy permanent $object:ident $raw:ident) => {};
    (@destroy shared $object:ident $raw:ident) => {
        impl Decode<$raw> for Owned<$object> {
            unsafe fn decode(raw: $raw, parameter: Parameter) -> Result<Self> {
                owned(raw, parameter.name)
            }
        }
    };
}

objects! {
    permanent &'static Arc<Driver>: Driver = ze_driver_handle_t, "driver";
    permanent &'static Arc<Device>: Device = ze_device_handle_t, "device";
    permanent &'static Arc<Sysman>: Sysman = ze_driver_handle_t, "sysman driver";
    permanent &'static Arc<ManagedCard>: ManagedCard = ze_device_handle_t, "sysman device";
    permanent &'static Arc<MemoryModule>: MemoryModule = zes_mem_handle_t, "memory module";
    permanent &'static Arc<EngineGroup>: EngineGroup = zes_engine_handle_t, "engine group";
    permanent &'static Arc<PowerDomain>: PowerDomain = zes_pwr_handle_t, "power domain";
    permanent &'static Arc<FrequencyDomain>: FrequencyDomain = zes_freq_handle_t, "frequency domain";
    permanent &'static Arc<TemperatureSensor>: TemperatureSensor = zes_temp_handle_t, "temperature sensor";
    permanent &'static Arc<FabricPort>: FabricPort = zes_fabric_port_handle_t, "fabric port";
    permanent &'static Arc<ErrorSet>: ErrorSet = zes_ras_handle_t, "RAS error set";
    permanent &'static Arc<Vertex>: Vertex = ze_fabric_vertex_handle_t, "fabric vertex";
    permanent &'static Arc<Edge>: Edge = ze_fabric_edge_handle_t, "fabric edge";
    shared Arc<PhysicalMemory>: PhysicalMemory = ze_physical_mem_handle_t, "physical memory";
    shared Arc<Context>: Context = ze_context_handle_t, "context";
    shared Arc<Queue>: Queue = ze_command_queue_handle_t, "command queue";
    shared Arc<List>: List = ze_command_list_handle_t, "command list";
    shared Arc<Fence>: Fence = ze_fence_handle_t, "fence";
    shared Arc<EventPool>: EventPool = ze_event_pool_handle_t, "event pool";
    shared Arc<Event>: Event = ze_event_handle_t, "event";
    shared Arc<Semaphore>: Semaphore = ze_external_semaphore_ext_handle_t, "external semaphore";
    shared Arc<Graph>: Graph = ze_graph_handle_t, "graph";
    shared Arc<ExecutableGraph>: ExecutableGraph = ze_executable_graph_handle_t, "executable graph";
    shared Arc<Module>: Module = ze_module_handle_t, "module";
    shared Arc<BuildLog>: BuildLog = ze_module_build_log_handle_t, "build log";
    shared Arc<Kernel>: Kernel = ze_kernel_handle_t, "kernel";
    shared Arc<Image>: Image = ze_image_handle_t, "image";
    shared Arc<Sampler>: Sampler = ze_sampler_handle_t, "sampler";
    shared Arc<ApiTracer>: ApiTracer = zel_tracer_handle_t, "tracer";
}
