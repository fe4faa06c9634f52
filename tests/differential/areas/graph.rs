//! Recorded graphs, and visits of graphs and lists.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use zemock_abi::*;

use super::Reason::*;
use super::{Area, scenarios};
use crate::client::{Client, count_call};

pub const AREA: Area = Area {
    name: "graph",
    scenarios: scenarios![captures, states, visited_lists / 2],
    deliberate: &[
        (
            Stricter,
            "zeCommandListAppendGraph*(*): card SUCCESS, * only an immediate list can run a graph",
        ),
        (Stricter, "zeCommandListEndGraphCapture*(*): card SUCCESS, * did not begin the capture"),
        (
            Stricter,
            "zeCommandListBeginCaptureIntoGraph*(*): card SUCCESS, * another list is capturing *",
        ),
    ],
    prepare: || Ok(()),
};

type List = ze_command_list_handle_t;
type Graph = ze_graph_handle_t;

/// Calls the newer or the older form of a function that has the same parameters in both.
macro_rules! either {
    ($c:ident.$newer:ident | $older:ident($($argument:expr),*)) => {
        if $c.one_in(2) { $c.$newer($($argument),*) } else { $c.$older($($argument),*) }
    };
}

fn link(c: &Client) -> *mut c_void {
    if c.one_in(16) { c.unknown_link() } else { null_mut() }
}

fn new_graph(c: &Client) -> Option<Graph> {
    c.make("graph", |out| match c.one_in(2) {
        true => c.zeGraphCreateExt(c.context, link(c), out),
        false => c.zeGraphCreateExp(c.context, out, link(c)),
    })
}

fn end_capture(c: &Client, list: List, out: *mut Graph) -> ze_result_t {
    match c.one_in(2) {
        true => c.zeCommandListEndGraphCaptureExt(list, null(), out),
        false => c.zeCommandListEndGraphCaptureExp(list, out, null_mut()),
    }
}

fn instantiate(c: &Client, graph: Graph) -> Option<ze_executable_graph_handle_t> {
    c.make("executable", |out| match c.one_in(2) {
        true => c.zeGraphInstantiateExt(graph, link(c), out),
        false => c.zeCommandListInstantiateGraphExp(graph, out, link(c)),
    })
}

/// Appends one command. It waits for at most one event, since a card aborts on a fork from two.
fn append(c: &Client, list: List, events: &[ze_event_handle_t], memory: *mut c_void) {
    let (signal, mut awaited) = (c.maybe_event(events), c.pick(events));
    let (count, waits) = (c.pick(&[0, 1, 1]), &raw mut awaited);
    match c.below(6) {
        0 => c.zeCommandListAppendMemoryFill(list, memory, memory, 1, 64, signal, count, waits),
        1 => c.zeCommandListAppendSignalEvent(list, c.pick(events)),
        2 => c.zeCommandListAppendWaitOnEvents(list, 1, waits),
        3 => c.zeCommandListAppendMemoryPrefetch(list, memory, 64),
        _ => c.zeCommandListAppendBarrier(list, signal, count, waits),
    };
}

fn captures(c: &Client) {
    let [primary, helper] = [(); 2].map(|()| c.list_of_kind(true, !c.one_in(4)));
    let other = c.list_of_kind(!c.one_in(3), true);
    let mut events = vec![c.latch("first", 0), c.latch("second", 0)];
    events.extend(c.one_in(3).then(|| c.counter_event("counter", c.mostly(3, &[1, 0x43]))));
    let memory = c.shared_memory(64);
    if either!(
        c.zeCommandListBeginGraphCaptureExt | zeCommandListBeginGraphCaptureExp(primary, link(c))
    ) != ZE_RESULT_SUCCESS
    {
        return;
    }
    let graph = c.make("graph", |out| {
        either!(c.zeCommandListGetGraphExt | zeCommandListGetGraphExp(primary, out))
    });
    let graph = graph.unwrap_or_default();
    for _ in 0..c.below(10) {
        let list = c.pick(&[primary, primary, primary, helper, helper, other]);
        append(c, list, &events, memory);
        either!(
            c.zeCommandListIsGraphCaptureEnabledExt | zeCommandListIsGraphCaptureEnabledExp(list)
        );
        c.value(|out| c.zeCommandListGetGraphExt(list, out));
    }
    c.zeCommandListHostSynchronize(primary, 0);
    either!(c.zeGraphIsEmptyExt | zeGraphIsEmptyExp(graph));
    if !c.one_in(3) {
        c.zeCommandListAppendSignalEvent(helper, events[1]);
        c.zeCommandListAppendWaitOnEvents(primary, 1, &mut events[1]);
    }
    c.value(|out| end_capture(c, c.mostly(primary, &[primary, primary, helper]), out));
    if c.zeCommandListIsGraphCaptureEnabledExt(primary) != ZEX_RESULT_QUERY_FALSE {
        return;
    }
    c.zeGraphIsEmptyExt(graph);
    visit(c, Default::default(), |desc| c.zeGraphVisitExt(graph, desc));
    let Some(executable) = instantiate(c, graph) else { return };
    c.value(|out| c.zeExecutableGraphGetSourceGraphExt(executable, out));
    let (list, done) = (c.pick(&[primary, other]), c.latch("done", 0));
    either!(
        c.zeCommandListAppendGraphExt
            | zeCommandListAppendGraphExp(list, executable, link(c), done, 0, null_mut())
    );
    c.zeExecutableGraphDestroyExt(executable);
    instantiate(c, graph).into_iter().for_each(|twin| _ = c.zeExecutableGraphDestroyExp(twin));
}

/// Each function in each state of a graph.
fn states(c: &Client) {
    let Some(graph) = new_graph(c) else { return };
    let (list, mut event) = (c.list_of_kind(!c.one_in(6), true), c.latch("event", 0));
    let destructions = Box::into_raw(Box::new(0u32));
    let count = Some(count_call as unsafe extern "C" fn(_));
    let mut has_ended = false;
    for _ in 0..14 {
        let given = c.mostly(graph, &[graph, graph, Default::default()]);
        match c.below(12) {
            // Intel's driver does not expect a graph to capture twice.
            0..3 if !has_ended => {
                _ = either!(
                    c.zeCommandListBeginCaptureIntoGraphExt
                        | zeCommandListBeginCaptureIntoGraphExp(list, given, link(c))
                )
            }
            3 => has_ended |= end_capture(c, list, null_mut()) == ZE_RESULT_SUCCESS,
            4 => _ = c.zeGraphPauseCaptureExt(graph),
            5 => _ = c.zeGraphResumeCaptureExt(graph),
            6 => {
                c.zeCommandListAppendSignalEvent(list, event);
                c.zeCommandListAppendWaitOnEvents(c.list_of_kind(false, false), 1, &mut event);
            }
            7 => _ = instantiate(c, given),
            8 => _ = c.value(|out| c.zeGraphGetPrimaryCommandListExt(given, out)),
            9 => {
                let mode = ze_record_replay_graph_ext_dump_mode_t(c.pick(&[0, 1, 2]));
                let newer =
                    c.link(ze_record_replay_graph_ext_dump_desc_t { mode, ..Tagged::tagged() });
                let older =
                    c.link(ze_record_replay_graph_exp_dump_desc_t { mode, ..Tagged::tagged() });
                let link = c.pick(&[null_mut(), newer, older, c.unknown_link()]);
                let path = c.mostly(c"graph.dot".as_ptr(), &[null(), c"absent/graph.dot".as_ptr()]);
                either!(c.zeGraphDumpContentsExt | zeGraphDumpContentsExp(given, path, link));
            }
            10 => {
                let function = c.mostly(count, &[None]);
                either!(
                    c.zeGraphSetDestructionCallbackExt
                        | zeGraphSetDestructionCallbackExp(
                            given,
                            function,
                            destructions.cast(),
                            link(c)
                        )
                );
            }
            _ => _ = c.zeGraphGetIdExt(graph, &mut 0),
        }
        c.zeCommandListIsGraphCaptureEnabledExt(list);
        c.zeGraphIsEmptyExt(graph);
    }
    end_capture(c, list, null_mut());
    either!(c.zeGraphDestroyExt | zeGraphDestroyExp(graph));
    // SAFETY: it is never freed.
    c.fact("destructions", unsafe { *destructions });
}

fn visited_lists(c: &Client) {
    let flags = c.mostly(ZE_COMMAND_LIST_FLAG_ENABLE_CMD_VISITING, &[0]);
    let desc = ze_command_list_desc_t { flags, ..Tagged::tagged() };
    let Some(list) = c.make("list", |out| c.zeCommandListCreate(c.context, c.device, &desc, out))
    else {
        return;
    };
    let (events, memory) = ([c.latch("first", 0), c.latch("second", 0)], c.shared_memory(64));
    for _ in 0..c.below(6) {
        append(c, list, &events, memory);
        if c.one_in(8) {
            c.zeCommandListReset(list);
        }
    }
    visit(c, c.list_of_kind(false, false), |desc| c.zeCommandListVisitExt(list, desc));
}

/// What a visitor has been told.
type Seen = Vec<String>;

unsafe extern "C" fn see_call(
    name: *const c_char,
    seen: *mut c_void,
    wait_count: *mut u32,
    _: *mut *mut ze_event_handle_t,
    signal: *mut ze_event_handle_t,
) {
    // SAFETY: the driver gives these, and `visit` gives `seen`.
    unsafe {
        let call = format!("{:?} {} {}", CStr::from_ptr(name), *wait_count, (*signal).0 != 0);
        (*seen.cast::<Seen>()).push(call)
    }
}

unsafe extern "C" fn see_signal(_: List, _: ze_event_handle_t, seen: *mut c_void) -> ze_result_t {
    // SAFETY: `visit` gives `seen`.
    unsafe { (*seen.cast::<Seen>()).push("a signal".into()) };
    ZE_RESULT_SUCCESS
}

/// Appends the calls to `target`, if there is one.
fn visit(c: &Client, target: List, call: impl FnOnce(*const ze_visit_ext_desc_t) -> ze_result_t) {
    let fname = c.mostly(c"zeCommandListAppendSignalEvent".as_ptr(), &[null(), c"zeInit".as_ptr()]);
    let concrete =
        ze_concrete_visitor_ext_desc_t { fname, callback: see_signal as _, ..Tagged::tagged() };
    let mut seen = Seen::new();
    let desc = ze_visit_ext_desc_t {
        pNext: c.pick(&[null_mut(), c.link(concrete), link(c)]),
        userData: (&raw mut seen).cast(),
        hReappendTargetCmdList: target,
        beforeDefaultOpClb: Some(see_call),
        defaultOp: if target.0 == 0 { 0 } else { ZE_VISIT_EXT_DEFAULT_OP_REAPPEND },
        afterDefaultOpClb: c.pick(&[None, Some(see_call as unsafe extern "C" fn(_, _, _, _, _))]),
        ..Tagged::tagged()
    };
    call(&desc);
    c.fact("seen", seen.join(", "));
}
