//! Recorded graphs. The older form of each function ends in `Exp`, and is found by name.

use std::ffi::OsStr;
use std::num::NonZero;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::kept_call;
use super::list::callback;
use crate::ffi::prelude::*;

type MaybeList = Option<Arc<List>>;
type MaybeGraph = Option<Arc<Graph>>;

impl Api {
    pub fn zeGraphCreateExt(
        context: Option<Arc<Context>>,
        chain: Chain,
        out: Option<Out<ze_graph_handle_t>>,
    ) -> Result<()> {
        ensure_no_links(chain)?;
        let (context, out) = (given(context, "hContext")?, given(out, "phGraph")?);
        out.set(handles::of(&Graph::new(context))?)
    }

    pub fn zeGraphDestroyExt(graph: ze_graph_handle_t) -> Result<()> {
        given(NonZero::new(graph.0), "hGraph")?;
        handles::destroy::<Graph>(graph).map(|graph| graph.release())
    }

    pub fn zeCommandListBeginGraphCaptureExt(list: MaybeList, chain: Chain) -> Result<()> {
        ensure_no_links(chain)?;
        kept_call::enable();
        given(list, "hCommandList")?.begin_capture(None)
    }

    pub fn zeCommandListBeginCaptureIntoGraphExt(
        list: MaybeList,
        graph: MaybeGraph,
        chain: Chain,
    ) -> Result<()> {
        ensure_no_links(chain)?;
        kept_call::enable();
        given(list, "hCommandList")?.begin_capture(Some(given(graph, "hGraph")?))
    }

    pub fn zeCommandListEndGraphCaptureExt(
        list: MaybeList,
        chain: Chain,
        out: Option<Out<ze_graph_handle_t>>,
    ) -> Result<()> {
        ensure_no_links(chain)?;
        let graph = given(list, "hCommandList")?.end_capture(out.is_some())?;
        out.map_or(Ok(()), |out| out.set(handles::of(&graph)?))
    }

    pub fn zeGraphPauseCaptureExt(graph: Arc<Graph>) -> Result<()> {
        graph.pause()
    }

    pub fn zeGraphResumeCaptureExt(graph: Arc<Graph>) -> Result<()> {
        graph.resume()
    }

    pub fn zeCommandListIsGraphCaptureEnabledExt(list: MaybeList) -> Result<()> {
        yes_or_no(given(list, "hCommandList")?.is_capturing())
    }

    pub fn zeCommandListGetGraphExt(
        list: MaybeList,
        out: Option<Out<ze_graph_handle_t>>,
    ) -> Result<()> {
        let graph = given(list, "hCommandList")?.graph()?;
        given(out, "phGraph")?.set(handles::of(&graph)?)
    }

    pub fn zeGraphGetPrimaryCommandListExt(
        graph: MaybeGraph,
        out: Option<Out<ze_command_list_handle_t>>,
    ) -> Result<()> {
        let list = given(graph, "hGraph")?.primary_list()?;
        given(out, "phCommandList")?.set(handles::of(&list)?)
    }

    pub fn zeGraphGetIdExt(graph: Arc<Graph>, out: Out<u64>) -> Result<()> {
        out.set(graph.id)
    }

    pub fn zeGraphIsEmptyExt(graph: MaybeGraph) -> Result<()> {
        let is_empty = given(graph, "hGraph")?.is_empty();
        yes_or_no(is_empty.ok_or(Error::answer(ZEX_RESULT_ERROR_INVALID_GRAPH))?)
    }

    /// # Safety
    /// `function` can be called with `data` when the graph is destroyed.
    pub unsafe fn zeGraphSetDestructionCallbackExt(
        graph: MaybeGraph,
        function: zex_mem_graph_free_callback_fn_t,
        data: Address,
        chain: Chain,
    ) -> Result<()> {
        let (graph, function) = (given(graph, "hGraph")?, given(function, "pfnCallback")?);
        card_rule!(chain.first().is_none(), UnsupportedFeature, "pNext is not null");
        // SAFETY: the caller's contract.
        graph.on_destruction(unsafe { callback(function, data) });
        Ok(())
    }

    /// # Safety
    /// `path` is null or terminated.
    pub unsafe fn zeGraphDumpContentsExt(
        graph: MaybeGraph,
        path: *const c_char,
        chain: Chain,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
        let (graph, path) = (given(graph, "hGraph")?, given(path, "filePath")?);
        let mode =
            chain.first().map_or(Ok(ZE_RECORD_REPLAY_GRAPH_EXT_DUMP_MODE_DETAILED), dump_mode)?;
        card_rule!(mode.name().is_some(), InvalidArgument, "{} is not a mode of dumping", mode.0);
        let text = graph.to_dot(mode == ZE_RECORD_REPLAY_GRAPH_EXT_DUMP_MODE_DETAILED);
        let path = Path::new(OsStr::from_bytes(path.to_bytes()));
        std::fs::write(path, text).map_err(|why| {
            error!(Unknown, "{} cannot be written: {why}", path.display()).as_on_a_card()
        })
    }

    pub fn zeGraphInstantiateExt(
        graph: MaybeGraph,
        chain: Chain,
        out: Option<Out<ze_executable_graph_handle_t>>,
    ) -> Result<()> {
        ensure_no_links(chain)?;
        let (graph, out) = (given(graph, "hGraph")?, given(out, "phExecutableGraph")?);
        out.set(handles::create(graph.instantiate()?)?)
    }

    pub fn zeExecutableGraphDestroyExt(graph: ze_executable_graph_handle_t) -> Result<()> {
        given(NonZero::new(graph.0), "hGraph")?;
        handles::destroy::<ExecutableGraph>(graph).map(|graph| graph.release())
    }

    pub fn zeExecutableGraphGetSourceGraphExt(
        graph: Option<Arc<ExecutableGraph>>,
        out: Option<Out<ze_graph_handle_t>>,
    ) -> Result<()> {
        given(out, "phSourceGraph")?.set(handles::of(&given(graph, "hGraph")?.source)?)
    }

    pub fn zeCommandListAppendGraphExt(
        list: MaybeList,
        graph: Option<Arc<ExecutableGraph>>,
        chain: Chain,
        signal: SignalEvent,
        _: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        ensure_no_links(chain)?;
        let (list, graph) = (given(list, "hCommandList")?, given(graph, "hGraph")?);
        list.append_graph(&graph, Dependencies { signal, waits })
    }

    pub fn zeGraphCreateExp(
        context: Option<Arc<Context>>,
        out: Option<Out<ze_graph_handle_t>>,
        chain: Chain,
    ) -> Result<()> {
        Self::zeGraphCreateExt(context, chain, out)
    }

    pub fn zeGraphDestroyExp(graph: ze_graph_handle_t) -> Result<()> {
        Self::zeGraphDestroyExt(graph)
    }

    pub fn zeCommandListBeginGraphCaptureExp(list: MaybeList, chain: Chain) -> Result<()> {
        Self::zeCommandListBeginGraphCaptureExt(list, chain)
    }

    pub fn zeCommandListBeginCaptureIntoGraphExp(
        list: MaybeList,
        graph: MaybeGraph,
        chain: Chain,
    ) -> Result<()> {
        Self::zeCommandListBeginCaptureIntoGraphExt(list, graph, chain)
    }

    pub fn zeCommandListEndGraphCaptureExp(
        list: MaybeList,
        out: Option<Out<ze_graph_handle_t>>,
        chain: Chain,
    ) -> Result<()> {
        Self::zeCommandListEndGraphCaptureExt(list, chain, out)
    }

    pub fn zeCommandListIsGraphCaptureEnabledExp(list: MaybeList) -> Result<()> {
        Self::zeCommandListIsGraphCaptureEnabledExt(list)
    }

    pub fn zeCommandListGetGraphExp(
        list: MaybeList,
        out: Option<Out<ze_graph_handle_t>>,
    ) -> Result<()> {
        Self::zeCommandListGetGraphExt(list, out)
    }

    pub fn zeGraphIsEmptyExp(graph: MaybeGraph) -> Result<()> {
        Self::zeGraphIsEmptyExt(graph)
    }

    /// # Safety
    /// As for the newer form.
    pub unsafe fn zeGraphSetDestructionCallbackExp(
        graph: MaybeGraph,
        function: zex_mem_graph_free_callback_fn_t,
        data: Address,
        chain: Chain,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { Self::zeGraphSetDestructionCallbackExt(graph, function, data, chain) }
    }

    /// # Safety
    /// As for the newer form.
    pub unsafe fn zeGraphDumpContentsExp(
        graph: MaybeGraph,
        path: *const c_char,
        chain: Chain,
    ) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { Self::zeGraphDumpContentsExt(graph, path, chain) }
    }

    pub fn zeCommandListInstantiateGraphExp(
        graph: MaybeGraph,
        out: Option<Out<ze_executable_graph_handle_t>>,
        chain: Chain,
    ) -> Result<()> {
        Self::zeGraphInstantiateExt(graph, chain, out)
    }

    pub fn zeExecutableGraphDestroyExp(graph: ze_executable_graph_handle_t) -> Result<()> {
        Self::zeExecutableGraphDestroyExt(graph)
    }

    pub fn zeCommandListAppendGraphExp(
        list: MaybeList,
        graph: Option<Arc<ExecutableGraph>>,
        chain: Chain,
        signal: SignalEvent,
        count: u32,
        waits: WaitEvents,
    ) -> Result<()> {
        Self::zeCommandListAppendGraphExt(list, graph, chain, signal, count, waits)
    }
}

fn ensure_no_links(chain: Chain) -> Result<()> {
    card_rule!(chain.first().is_none(), InvalidArgument, "pNext is not null");
    Ok(())
}

fn yes_or_no(answer: bool) -> Result<()> {
    Err(Error::answer(if answer { ZEX_RESULT_QUERY_TRUE } else { ZEX_RESULT_QUERY_FALSE }))
}

fn dump_mode(link: Link) -> Result<ze_record_replay_graph_ext_dump_mode_t> {
    let newer = link.get::<ze_record_replay_graph_ext_dump_desc_t>().map(|desc| desc.mode);
    let older = link.get::<ze_record_replay_graph_exp_dump_desc_t>().map(|desc| desc.mode);
    let refusal = || error!(UnsupportedFeature, "{link} says nothing of a dump").as_on_a_card();
    newer.or(older).ok_or_else(refusal)
}
