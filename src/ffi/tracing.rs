//! The loader's tracing layer, by which profilers run callbacks before and after each call. Its
//! exports are in `tracers.rs`. The rules are those of loader 1.32, surprises included.
//!
//! Under a real loader, and when forwarding to one, the application's tracers are that loader's. There
//! are none here then, so no call is traced twice.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::{SmallVec, smallvec};
use zemock_abi::{FUNCTIONS, FunctionId};
use zemock_runtime::Result;
use zemock_runtime::message::say;
use zemock_session::fork::is_forked;

/// A callback of any function. Its real type is [`TypedCallback`], for what that function returns.
pub type Callback = Option<unsafe extern "C" fn()>;

/// `parameters` is the function's `_params_t`: the address of each argument, in order.
type TypedCallback<R> = unsafe extern "C" fn(
    parameters: *mut *mut c_void,
    result: R,
    user_data: usize,
    instance_data: *mut usize,
);

#[derive(Clone, Copy)]
pub enum Phase {
    Prologue,
    Epilogue,
}

#[derive(Clone)]
pub struct Callbacks {
    user_data: usize,
    by_function: [[Callback; 2]; FUNCTIONS.len()],
}

impl Callbacks {
    pub fn set(&mut self, function: FunctionId, phase: Phase, callback: Callback) {
        self.by_function[function as usize][phase as usize] = callback;
    }
}

/// Whether the layer is on and has an enabled tracer. This is all that a call reads otherwise.
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
static LAYER: Mutex<Layer> = Mutex::new(Layer {
    has_started: false,
    is_always_on: false,
    is_switched_on: false,
    enable_count: 0,
    enabled: None,
});

thread_local! {
    /// What a callback calls is not traced.
    static IS_IN_TRACED_CALL: Cell<bool> = const { Cell::new(false) };
}

struct Layer {
    /// There has been an init call.
    has_started: bool,
    /// By `ZE_ENABLE_TRACING_LAYER`, which no call can undo.
    is_always_on: bool,
    /// By `zelEnableTracingLayer`. The loader switches only as its count leaves or reaches 0, and
    /// lets that count wrap, so the two can disagree.
    is_switched_on: bool,
    enable_count: u32,
    /// In the order of their enabling. A call keeps the list that it began with, so that each
    /// prologue has its epilogue.
    enabled: Option<Arc<[Arc<Callbacks>]>>,
}

impl Layer {
    fn change<T>(change: impl FnOnce(&mut Self) -> T) -> T {
        let mut layer = LAYER.lock();
        let result = change(&mut layer);
        let is_on = layer.is_always_on || layer.is_switched_on;
        IS_ACTIVE.store(is_on && layer.enabled.is_some(), Relaxed);
        result
    }

    fn change_enabled(change: impl FnOnce(&mut Vec<Arc<Callbacks>>)) {
        Self::change(|layer| {
            let mut enabled = layer.enabled.as_deref().unwrap_or_default().to_vec();
            change(&mut enabled);
            layer.enabled = (!enabled.is_empty()).then(|| enabled.into());
        });
    }
}

/// For the first init call, which is when the loader reads its variable.
pub fn start() {
    let is_always_on = std::env::var_os("ZE_ENABLE_TRACING_LAYER").is_some_and(|on| on == "1");
    Layer::change(|layer| (layer.has_started, layer.is_always_on) = (true, is_always_on));
}

pub fn enable_layer() {
    let is_too_early = Layer::change(|layer| {
        layer.is_switched_on |= layer.enable_count == 0 && layer.has_started;
        layer.enable_count = layer.enable_count.wrapping_add(1);
        !layer.has_started
    });
    if is_too_early {
        say(
            "zelEnableTracingLayer: before the first init call this turns nothing on, as with the real loader",
        );
    }
}

pub fn disable_layer() {
    let is_unmatched = Layer::change(|layer| {
        layer.is_switched_on &= layer.enable_count > 1;
        layer.enable_count = layer.enable_count.wrapping_sub(1);
        layer.enable_count == u32::MAX && !layer.is_always_on
    });
    if is_unmatched {
        say(
            "zelDisableTracingLayer: the layer was not enabled, so the next zelEnableTracingLayer \
             turns nothing on, as with loader 1.32",
        );
    }
}

pub fn is_layer_enabled() -> bool {
    let layer = LAYER.lock();
    layer.is_always_on || layer.enable_count > 0
}

/// The layer has callbacks for the core and runtime APIs. The loader keeps the result of its first
/// `zeInit`, which no tracer is in time for, and passes on no other.
pub const fn can_trace(function: FunctionId) -> bool {
    let is_sysman_or_tools = matches!(FUNCTIONS[function as usize].as_bytes()[2], b's' | b't');
    !is_sysman_or_tools && !matches!(function, FunctionId::zeInit)
}

/// Whether this thread's next call must go through [`trace`].
#[inline]
pub fn is_due() -> bool {
    #[cold]
    fn is_due_on_this_thread() -> bool {
        // Another thread may have held the lock at the fork.
        !IS_IN_TRACED_CALL.get() && !is_forked()
    }
    IS_ACTIVE.load(Relaxed) && is_due_on_this_thread()
}

/// Makes `call` between the prologues and the epilogues. Both run in the order of enabling.
///
/// # Safety
/// `function` returns `R`, and `parameters` has the address of each of its arguments. `call` reads
/// them from there, since a prologue may change them.
#[cold]
pub unsafe fn trace<R: Copy + Default>(
    function: FunctionId,
    parameters: &mut [*mut c_void],
    call: &dyn Fn() -> R,
) -> R {
    let enabled = LAYER.lock().enabled.clone();
    let tracers = enabled.as_deref().unwrap_or_default();
    let mut instance_data: SmallVec<[usize; 4]> = smallvec![0; tracers.len()];
    let mut run = |phase: Phase, result: R| {
        for (tracer, instance_data) in tracers.iter().zip(&mut instance_data) {
            if let Some(callback) = tracer.by_function[function as usize][phase as usize] {
                // SAFETY: the application has registered it for this function.
                unsafe {
                    let callback =
                        std::mem::transmute::<unsafe extern "C" fn(), TypedCallback<R>>(callback);
                    callback(parameters.as_mut_ptr(), result, tracer.user_data, instance_data);
                }
            }
        }
    };
    IS_IN_TRACED_CALL.set(true);
    run(Phase::Prologue, R::default());
    let result = call();
    run(Phase::Epilogue, result);
    IS_IN_TRACED_CALL.set(false);
    result
}

/// What a `zel_tracer_handle_t` stands for. Its lock comes before the layer's.
pub struct ApiTracer(Mutex<State>);

enum State {
    Disabled(Box<Callbacks>),
    Enabled(Arc<Callbacks>),
    /// It was disabled while calls were in flight. The loader leaves such a tracer in this state
    /// even when they have returned, so that it can only be destroyed.
    Retired(Weak<Callbacks>),
}

const RETIRED: &str = "the tracer was disabled during a traced call, and the real loader too lets it only be destroyed";

impl ApiTracer {
    pub fn new(user_data: usize) -> Self {
        let callbacks = Callbacks { user_data, by_function: [[None; 2]; _] };
        Self(Mutex::new(State::Disabled(callbacks.into())))
    }

    pub fn change_callbacks(&self, change: impl FnOnce(&mut Callbacks)) -> Result<()> {
        match &mut *self.0.lock() {
            State::Disabled(callbacks) => change(callbacks),
            State::Enabled(_) => {
                return Err(error!(
                    InvalidArgument,
                    "the tracer is enabled, so its callbacks cannot change"
                ));
            }
            State::Retired(_) => return Err(error!(InvalidArgument, "{RETIRED}")),
        }
        Ok(())
    }

    pub fn set_enabled(&self, is_enabled: bool) -> Result<()> {
        let mut state = self.0.lock();
        *state = match (&*state, is_enabled) {
            (State::Disabled(callbacks), true) => {
                let callbacks = Arc::new(Callbacks::clone(callbacks));
                Layer::change_enabled(|enabled| enabled.push(callbacks.clone()));
                State::Enabled(callbacks)
            }
            (State::Enabled(callbacks), false) => {
                Layer::change_enabled(|enabled| enabled.retain(|it| !Arc::ptr_eq(it, callbacks)));
                if Arc::strong_count(callbacks) > 1 {
                    State::Retired(Arc::downgrade(callbacks))
                } else {
                    fence(Acquire);
                    State::Disabled(Callbacks::clone(callbacks).into())
                }
            }
            (State::Retired(_), true) => return Err(error!(InUse, "{RETIRED}")),
            (State::Retired(_), false) => return Err(error!(InUse, "{RETIRED}").quietly()),
            _ => return Ok(()),
        };
        Ok(())
    }

    /// Returns once none of its callbacks can run again, so that the application may free their data.
    pub fn wait_until_unused(&self) -> Result<()> {
        let callbacks = match &*self.0.lock() {
            State::Disabled(_) => return Ok(()),
            State::Enabled(_) => return Err(error!(InUse, "the tracer is still enabled")),
            State::Retired(callbacks) => callbacks.clone(),
        };
        while callbacks.strong_count() > 0 {
            ensure!(
                !IS_IN_TRACED_CALL.get(),
                InUse,
                "a callback cannot wait for traced calls to return; the real loader would hang"
            );
            std::thread::sleep(Duration::from_millis(1));
        }
        // What the callbacks wrote comes before what the application does next.
        fence(Acquire);
        Ok(())
    }
}
