//! The exports by which a profiler turns the tracing layer on, and gives it callbacks. The layer
//! itself is in `tracing.rs`.

use super::call::Function;
use super::header::Pointer;
use super::tables;
use super::tracing::{self, ApiTracer, Callback, Phase};
use crate::ffi::exports::export_unmangled;
use crate::ffi::prelude::*;

for_each_tracer_export!(export_unmangled);

macro_rules! export_registrations {
    ($($function:ident: $name:ident,)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(tracer: zel_tracer_handle_t, kind: zel_tracer_reg_t, callback: Callback) -> ze_result_t {
            static FUNCTION: Function = Function::new(stringify!($name));
            exports::answer(&FUNCTION, &|| {
                exports::forward!($name(tracer: zel_tracer_handle_t, kind: zel_tracer_reg_t, callback: Callback) -> ze_result_t);
                register(tracer, FunctionId::$function, kind, callback)
            })
        }
    )*};
}
for_each_registration!(export_registrations);

#[inline(never)]
fn register(
    tracer: zel_tracer_handle_t,
    function: FunctionId,
    kind: zel_tracer_reg_t,
    callback: Callback,
) -> Result<ze_result_t> {
    // The loader takes any other number for an epilogue.
    let phase = if kind == ZEL_REGISTER_PROLOGUE { Phase::Prologue } else { Phase::Epilogue };
    let tracer = handles::shared::<ApiTracer>(tracer, "hTracer")?;
    tracer.change_callbacks(|callbacks| callbacks.set(function, phase, callback))?;
    Ok(ZE_RESULT_SUCCESS)
}

macro_rules! core_functions {
    ($($function:ident)*) => { &[$(FunctionId::$function),*] };
}

/// The functions that `ze_callbacks_t` has a callback for.
const CORE_FUNCTIONS: &[FunctionId] = for_each_core_callback!(core_functions);

struct CoreCallbacks<'a>(&'a [Callback]);

impl Decode<*mut ze_callbacks_t> for CoreCallbacks<'_> {
    unsafe fn decode(raw: *mut ze_callbacks_t, parameter: Parameter) -> Result<Self> {
        // SAFETY: the caller's contract, and the structure holds nothing but these callbacks.
        unsafe { slice(raw.cast(), CORE_FUNCTIONS.len(), parameter.name) }.map(Self)
    }
}

impl CoreCallbacks<'_> {
    /// The callbacks of later functions stay.
    fn give_to(self, tracer: &ApiTracer, phase: Phase) -> Result<()> {
        tracer.change_callbacks(|callbacks| {
            for (&function, &callback) in CORE_FUNCTIONS.iter().zip(self.0) {
                callbacks.set(function, phase, callback);
            }
        })
    }
}

impl Api {
    fn zelEnableTracingLayer() -> Result<()> {
        tracing::enable_layer();
        Ok(())
    }

    fn zelDisableTracingLayer() -> Result<()> {
        tracing::disable_layer();
        Ok(())
    }

    fn zelGetTracingLayerState(enabled: Out<bool>) -> Result<()> {
        enabled.set(tracing::is_layer_enabled())
    }

    fn zelTracerCreate(desc: &zel_tracer_desc_t, out: Out<zel_tracer_handle_t>) -> Result<()> {
        runtime().map_err(|why| Error { is_quiet: false, ..why })?;
        out.set(handles::create::<ApiTracer>(ApiTracer::new(desc.pUserData.expose_provenance()))?)
    }

    fn zelTracerDestroy(tracer: Owned<ApiTracer>) -> Result<()> {
        tracer.wait_until_unused()?;
        tracer.destroy().map(drop)
    }

    fn zelTracerSetPrologues(tracer: Arc<ApiTracer>, callbacks: CoreCallbacks) -> Result<()> {
        callbacks.give_to(&tracer, Phase::Prologue)
    }

    fn zelTracerSetEpilogues(tracer: Arc<ApiTracer>, callbacks: CoreCallbacks) -> Result<()> {
        callbacks.give_to(&tracer, Phase::Epilogue)
    }

    fn zelTracerSetEnabled(tracer: Arc<ApiTracer>, enable: ze_bool_t) -> Result<()> {
        tracer.set_enabled(enable != 0)
    }

    /// A client that has the loader's static library calls these five through the table.
    ///
    /// # Safety
    /// `table` is null, or a `zel_tracer_dditable_t`.
    unsafe fn zelGetTracerApiProcAddrTable(
        version: ze_api_version_t,
        table: *mut c_void,
    ) -> Result<()> {
        let slots = [
            zelTracerCreate as *const c_void,
            zelTracerDestroy as _,
            zelTracerSetPrologues as _,
            zelTracerSetEpilogues as _,
            zelTracerSetEnabled as _,
        ];
        // SAFETY: the caller's contract.
        unsafe { tables::fill(version, table.cast(), &slots.map(Pointer), &[0; 5]) }
    }

    /// The library in which such a client looks up the others. That is this one.
    fn zeLoaderGetTracingHandle() -> Result<*mut c_void> {
        // SAFETY: the name is a C string, and nothing is loaded.
        Ok(unsafe { libc::dlopen(SONAME.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
    }
}
