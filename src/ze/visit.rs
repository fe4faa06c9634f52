//! Visiting the calls that a graph or a list has kept.

use std::collections::HashMap;
use std::ffi::CString;

use super::kept_call::{self, RawCall};
use crate::ffi::prelude::*;

impl Api {
    /// # Safety
    /// Each callback has the type that the extension gives it.
    pub unsafe fn zeCommandListVisitExt(
        list: Arc<List>,
        desc: Desc<ze_visit_ext_desc_t>,
    ) -> Result<()> {
        let calls = list.calls()?;
        // SAFETY: the caller's contract.
        let visitor = unsafe { Visitor::new(&desc) }?;
        calls.into_iter().try_for_each(|(call, changed)| {
            kept_call::with_arguments(&*call, changed, |call| visitor.visit(call))
        })
    }

    /// # Safety
    /// As for a list.
    pub unsafe fn zeGraphVisitExt(
        graph: Arc<Graph>,
        desc: Desc<ze_visit_ext_desc_t>,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        let visitor = unsafe { Visitor::new(&desc) }?;
        let visit = |call: &Arc<dyn Call>| {
            kept_call::with_arguments(&**call, None, |call| visitor.visit(call))
        };
        graph.calls()?.iter().try_for_each(visit)
    }
}

struct Visitor {
    desc: ze_visit_ext_desc_t,
    /// The application's callbacks, by the name of the function whose calls they take.
    callbacks: HashMap<String, *mut c_void>,
}

impl Visitor {
    /// # Safety
    /// The names in the chain are terminated, and each callback has the right type.
    unsafe fn new(desc: &Desc<ze_visit_ext_desc_t>) -> Result<Self> {
        let callback = |link: Link| {
            let concrete = link.get::<ze_concrete_visitor_ext_desc_t>();
            let concrete =
                concrete.ok_or_else(|| error!(InvalidEnumeration, "{link} is no visitor"))?;
            // SAFETY: the caller's contract.
            let name: &CStr =
                unsafe { Decode::decode(concrete.fname, Parameter { name: "fname", length: 0 }) }?;
            let name = name.to_string_lossy().into_owned();
            // No list has a call for metrics, but a visitor may be ready for one.
            let is_for_metrics =
                name.starts_with("zetCommandListAppend") && FUNCTIONS.contains(&&*name);
            ensure!(
                kept_call::is_keepable(&name) || is_for_metrics,
                InvalidArgument,
                "calls of {name} cannot be visited"
            );
            Ok((name, concrete.callback))
        };
        let callbacks = desc.chain.links().map(callback).collect::<Result<_>>();
        Ok(Self { desc: **desc, callbacks: callbacks.map_err(Error::as_on_a_card)? })
    }

    fn visit(&self, mut call: RawCall) -> Result<()> {
        let ze_visit_ext_desc_t { userData, hReappendTargetCmdList: target, .. } = self.desc;
        if let Some(&callback) = self.callbacks.get(call.name()).filter(|it| !it.is_null()) {
            // SAFETY: see `new`.
            return unsafe { call.pass_to(callback, userData) };
        }
        let name = CString::new(call.name()).unwrap_or_default();
        let tell = |callback: ze_visit_ext_default_op_callback_t, call: &mut RawCall| {
            let Some(callback) = callback else { return };
            let mut events = call.events();
            // SAFETY: see `new`. The application keeps an array that it puts in place of ours.
            unsafe {
                callback(
                    name.as_ptr(),
                    userData,
                    &mut events.wait_count,
                    &mut events.waits,
                    &mut events.signal,
                );
                call.set_events(events);
            }
        };
        tell(self.desc.beforeDefaultOpClb, &mut call);
        if self.desc.defaultOp == ZE_VISIT_EXT_DEFAULT_OP_REAPPEND {
            let list = match target.0 {
                0 => call.list(),
                _ => handles::shared(target, "hReappendTargetCmdList"),
            };
            call.append_to(&list?)?;
        }
        tell(self.desc.afterDefaultOpClb, &mut call);
        Ok(())
    }
}
