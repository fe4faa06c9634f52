//! Append calls that are kept, with copies of their arguments: by a graph, which makes them again when
//! it is instantiated, and by a list that can be visited.
//!
//! The bodies of those functions know nothing of this. [`intercept`] sees each call before they do.

mod copies;
mod functions;

use std::any::Any;

use zemock_exec::{Argument, Parameter as Declared};

use super::launch::set_for_launch;
use crate::ffi::intercept::INTERCEPTOR;
use crate::ffi::prelude::*;
use copies::Copies;
use functions::{Action, Function, Value};

/// From now on, append calls may be kept.
pub fn enable() {
    INTERCEPTOR.get_or_init(|| intercept);
}

/// Whether calls of this function can be kept.
pub fn is_keepable(name: &str) -> bool {
    functions::find(name).is_some()
}

/// # Safety
/// The arguments are those of the function, as its C declaration demands.
unsafe fn intercept(name: &str, arguments: &[zemock_check::Argument]) -> Result<bool> {
    let Some(function) = functions::find(name) else { return Ok(false) };
    let call = RawCall { function, values: arguments.iter().map(Value::of).collect() };
    // The body says what is wrong with a handle.
    call.list().map_or(Ok(false), |list| call.offer_to(&list))
}

/// A call with the arguments that C gave it. It is used only while what they point to is there.
#[derive(Clone)]
pub struct RawCall {
    function: Function,
    /// The first is the list.
    values: Vec<Value>,
}

/// The events of a call, as C has them.
#[derive(Clone, Copy)]
pub struct RawEvents {
    pub signal: ze_event_handle_t,
    pub wait_count: u32,
    pub waits: *mut ze_event_handle_t,
}

impl RawCall {
    pub fn name(&self) -> &'static str {
        self.function.name
    }

    /// The list that it was made on.
    pub fn list(&self) -> Result<Arc<List>> {
        handles::shared(ze_command_list_handle_t(self.values[0].word()), "the call's list")
    }

    /// 0 if the function has no such parameter.
    fn word(&self, name: &str) -> usize {
        self.values.iter().find(|value| value.name == name).map_or(0, |value| value.word())
    }

    /// Does nothing if the function has no such parameter.
    fn set(&mut self, name: &str, new: &dyn Show) {
        self.values.iter_mut().filter(|value| value.name == name).for_each(|value| value.set(new));
    }

    /// The names of the parameters for its signal, the number of its waits, and those.
    fn event_parameters(&self) -> [&'static str; 3] {
        match self.name() {
            "zeCommandListAppendSignalEvent" => ["hEvent", "", ""],
            "zeCommandListAppendWaitOnEvents" => ["", "numEvents", "phEvents"],
            _ => ["hSignalEvent", "numWaitEvents", "phWaitEvents"],
        }
    }

    pub fn events(&self) -> RawEvents {
        let [signal, count, waits] = self.event_parameters().map(|name| self.word(name));
        RawEvents { signal: ze_event_handle_t(signal), wait_count: count as u32, waits: waits as _ }
    }

    /// # Safety
    /// The array of waits is there for as long as the call is used.
    pub unsafe fn set_events(&mut self, events: RawEvents) {
        let [signal, count, waits] = self.event_parameters();
        self.set(signal, &events.signal);
        self.set(count, &events.wait_count);
        self.set(waits, &events.waits);
        let array = self.values.iter_mut().find(|value| value.name == waits);
        array.into_iter().for_each(|array| array.length = events.wait_count as usize);
    }

    fn dependencies(&self) -> Result<Dependencies> {
        let RawEvents { signal, wait_count, waits } = self.events();
        let parameter = |name| Parameter { name, length: wait_count as usize };
        // SAFETY: see the type.
        unsafe {
            let signal = Decode::decode(signal, parameter("hSignalEvent"))?;
            Ok(Dependencies { signal, waits: Decode::decode(waits, parameter("phWaitEvents"))? })
        }
    }

    fn perform(&self, action: Action) -> Result<()> {
        // SAFETY: see the type.
        unsafe { (self.function.perform)(&self.values, action) }
    }

    /// # Safety
    /// `visitor` takes this function's arguments, and then `user_data`.
    pub unsafe fn pass_to(&self, visitor: *mut c_void, user_data: *mut c_void) -> Result<()> {
        self.perform(Action::Visit { visitor, user_data })
    }

    /// Makes the call on any list, as if the application had.
    pub fn append_to(&self, list: &Arc<List>) -> Result<()> {
        if self.offer_to(list)? { Ok(()) } else { self.perform(Action::Append(list)) }
    }

    /// Says whether the list, or a graph, has taken the call.
    fn offer_to(&self, list: &Arc<List>) -> Result<bool> {
        let takes_an_id = self.word("pCommandId") != 0;
        let Some(events) = self.dependencies().ok() else { return Ok(false) };
        if !takes_an_id && list.capture(&events, || self.keep_for(list))? {
            return Ok(true);
        }
        if !list.keeps_calls() {
            return Ok(false);
        }
        self.perform(Action::Append(list))?;
        list.keep_call(self.keep_for(list)?);
        Ok(true)
    }

    fn keep_for(&self, list: &Arc<List>) -> Result<Arc<dyn Call>> {
        let (mut call, mut copies) = (self.clone(), Copies::default());
        call.values[0].set(&handles::of(list)?);
        for value in &mut call.values[1..] {
            // SAFETY: see the type.
            let copy = unsafe { self.copy(*value, &mut copies) }?;
            copy.into_iter().for_each(|copy| value.set(&copy));
        }
        Ok(Arc::new(KeptCall { call, _copies: copies }))
    }

    /// What is to stand for an argument that does not last. Memory that a command uses stays where it is.
    ///
    /// # Safety
    /// `value` is one of this call's.
    unsafe fn copy(&self, value: Value, copies: &mut Copies) -> Result<Option<usize>> {
        let (word, length) = (value.word(), value.length);
        let kernel = |handle| handles::shared::<Kernel>(ze_kernel_handle_t(handle), "hKernel");
        let twin = |handle| kernel(handle).map(|kernel| kernel.with_settings(kernel.snapshot()));
        // SAFETY: the caller's contract, and each name has one type in all the functions.
        let copy = unsafe {
            match value.name {
                "hKernel" => {
                    if let Some(size) = self.values.iter().find(|it| it.name == "groupSizes") {
                        set_for_launch(&*kernel(word)?, size.get(), self.word("pArguments") as _)?;
                    }
                    copies.of_kernel(twin(word)?)?.0
                }
                "phKernels" if self.word("pCommandId") == 0 => {
                    let given = slice(word as *const usize, length, value.name)?;
                    let own = given.iter().map(|&handle| copies.of_kernel(twin(handle)?));
                    let own = own.collect::<Result<Vec<_>>>()?;
                    copies.of(&own)?
                }
                "pArguments" => copies.of_arguments(&*kernel(self.word("hKernel"))?, word)?,
                "pNext" => self.copy_chain(
                    Chain::decode(word as *const c_void, Parameter { name: "pNext", length })?,
                    copies,
                )?,
                "pattern" => copies.of_array::<u8>(word, self.word("pattern_size"))?,
                "pLaunchFuncArgs" | "pGroupCounts" => {
                    copies.of_array::<ze_group_count_t>(word, 1)?
                }
                "dstRegion" | "srcRegion" => copies.of_array::<ze_copy_region_t>(word, 1)?,
                "pDstRegion" | "pSrcRegion" => copies.of_array::<ze_image_region_t>(word, 1)?,
                "desc" => {
                    let given = (word as *const ze_mutable_command_id_exp_desc_t).read();
                    copies.of(&[ze_mutable_command_id_exp_desc_t {
                        pNext: std::ptr::null(),
                        ..given
                    }])?
                }
                "pCommandId" => copies.of_array::<u64>(word, 1)?,
                "signalParams" | "waitParams" => {
                    copies.of_array::<ze_external_semaphore_wait_params_ext_t>(word, length)?
                }
                "phWaitEvents" | "phEvents" | "phKernels" | "phSemaphores" | "pOffsets"
                | "pRanges" | "pRangeSizes" => copies.of_array::<usize>(word, length)?,
                _ => return Ok(None),
            }
        };
        Ok(Some(copy))
    }

    /// Only a launch has a link that means anything.
    fn copy_chain(&self, chain: Chain, copies: &mut Copies) -> Result<usize> {
        type Cooperative = ze_command_list_append_launch_kernel_param_cooperative_desc_t;
        let link = chain.first().filter(|_| self.name() != "zeCommandListAppendHostFunction");
        let Some(link) = link else { return Ok(0) };
        let cooperative = link.get::<Cooperative>().filter(|_| self.word("hKernel") != 0);
        let Cooperative { isCooperative, .. } = cooperative.ok_or_else(|| {
            error!(UnsupportedFeature, "{link} is not for this function").as_on_a_card()
        })?;
        copies.of(&[Cooperative { isCooperative, ..Tagged::tagged() }])
    }

    /// The arguments of a launch that passes them with the call, as they are after updates.
    fn updated_arguments(&self, launch: &LaunchUpdate, copies: &mut Copies) -> Result<usize> {
        let parameters = &launch.kernel.signature().parameters;
        let first = handles::shared::<Kernel>(ze_kernel_handle_t(self.word("hKernel")), "hKernel")?;
        let count = first.signature().parameters.len();
        // SAFETY: see the type.
        let earlier =
            unsafe { slice(self.word("pArguments") as *const usize, count, "pArguments") }?;
        let address = |index: usize| match (&parameters[index], &launch.settings.arguments[index]) {
            // These are handles, and no update changes them.
            (Declared::Sampler, _) | (_, Argument::Image(_)) => Ok(earlier
                .get(index)
                .copied()
                .filter(|_| first.name == launch.kernel.name)
                .unwrap_or(0)),
            (_, Argument::Bytes(bytes)) => copies.of(bytes),
            (_, &Argument::Local { size }) => copies.of(&[size as usize]),
        };
        let addresses = (0..parameters.len()).map(address).collect::<Result<Vec<_>>>()?;
        copies.of(&addresses)
    }
}

struct KeptCall {
    call: RawCall,
    _copies: Copies,
}

impl Call for KeptCall {
    fn name(&self) -> &'static str {
        self.call.name()
    }

    fn arguments(&self) -> Vec<(&'static str, String)> {
        let mut all = Vec::new();
        let _never_fails = self.call.perform(Action::Show(
            &mut |zemock_check::Argument { name, value, length }| {
                let mut printer = Printer::new(zemock_os::address_space::try_read, true);
                // Memory that a command uses is not for the host to read.
                printer.argument(value, length.filter(|_| name != "pLaunchArgumentsBuffer"));
                all.push((name, printer.text));
            },
        ));
        all
    }

    fn only_synchronises(&self) -> bool {
        self.call.function.only_synchronises
    }

    fn append_to(&self, list: &Arc<List>) -> Result<()> {
        self.call.append_to(list)
    }
}

/// Hands `visit` a call that has been kept, with the changes that its launch has had since.
pub fn with_arguments(
    kept: &dyn Call,
    changed: Option<ChangedLaunch>,
    visit: impl FnOnce(RawCall) -> Result<()>,
) -> Result<()> {
    let kept: Option<&KeptCall> = (kept as &dyn Any).downcast_ref();
    let mut call =
        kept.ok_or_else(|| error!(Internal, "the call is not one of ours"))?.call.clone();
    let Some(ChangedLaunch { launch, signal, mut waits }) = changed else { return visit(call) };
    let mut copies = Copies::default();
    if call.word("pArguments") != 0 {
        let arguments = call.updated_arguments(&launch, &mut copies)?;
        call.set("pArguments", &arguments);
    }
    let counts = launch.counts().unwrap_or_default();
    let counts_address = copies.of(&counts)?;
    call.set("hKernel", &copies.of_kernel(launch.kernel.with_settings(launch.settings.clone()))?);
    call.set("pLaunchFuncArgs", &counts_address);
    call.set("pGroupCounts", &counts_address);
    call.set("groupCounts", &counts);
    call.set("groupSizes", &launch.settings.group_size);
    waits.retain(|&event| event != 0);
    let (wait_count, waits) = (waits.len() as u32, waits.as_mut_ptr().cast());
    // SAFETY: the array outlives the visit.
    unsafe { call.set_events(RawEvents { signal: ze_event_handle_t(signal), wait_count, waits }) };
    visit(call)
}
