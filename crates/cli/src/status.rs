//! `zemock status`: shows the memory, load and processes of each tile of a running node.
//!
//! The field names of [`Snapshot`] and its parts are the keys of `--json`, so they must not change.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use zemock_node::{EngineHealth, Node, Process, Reading};
use zemock_report::{bytes_text, table};
use zemock_topology::Tile;

use crate::console::print_if_read;
use crate::node_option::NodeOption;

/// Load is measured over this time, or with `--watch` since the last table.
const FIRST_INTERVAL: Duration = Duration::from_millis(200);
const INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    node: NodeOption,
    /// Print JSON, one line each time
    #[arg(long)]
    json: bool,
    /// Print again every second, until the node ends
    #[arg(long)]
    watch: bool,
}

#[derive(Serialize)]
struct Snapshot {
    version: u32,
    node: String,
    topology: String,
    tiles: Vec<TileStatus>,
}

#[derive(Serialize)]
struct TileStatus {
    card: usize,
    tile: u32,
    state: &'static str,
    links_down: usize,
    memory_used: u64,
    memory_capacity: u64,
    load: f64,
    power: f64,
    frequency: f64,
    temperature: f64,
    processes: Vec<ProcessStatus>,
}

#[derive(Serialize)]
struct ProcessStatus {
    pid: u32,
    name: String,
    memory: u64,
    launches: u64,
    bytes_copied: u64,
}

impl Status {
    pub fn run(&self) -> Result<()> {
        let node = &self.node.open()?;
        anyhow::ensure!(
            !node.topology.is_hardware,
            "node {} runs on real hardware",
            node.file.name
        );
        let topology = node.file.description()?.name;
        let tiles: Vec<_> = node.topology.select_tiles(None, None).collect();
        let mut readings: Vec<_> = tiles.iter().map(|&tile| node.read_sensors(tile)).collect();
        std::thread::sleep(FIRST_INTERVAL);
        loop {
            let processes = node.processes(None);
            let status = |(&tile, last)| TileStatus::new(node, tile, last, &processes);
            let snapshot = Snapshot {
                version: 1,
                node: node.file.name.to_string(),
                topology: topology.clone(),
                tiles: tiles.iter().zip(&mut readings).map(status).collect(),
            };
            let text = match self.json {
                true => serde_json::to_string(&snapshot)? + "\n",
                false if self.watch && std::io::stdout().is_terminal() => {
                    CLEAR_SCREEN.to_owned() + &snapshot.text()
                }
                false => snapshot.text(),
            };
            let has_reader = print_if_read(text)?;
            if !(has_reader && self.watch && node.is_in_use()) {
                return Ok(());
            }
            std::thread::sleep(INTERVAL);
        }
    }
}

impl TileStatus {
    /// Load and power are averages since the reading `last`, which this replaces.
    fn new(node: &Node, tile: Tile, last: &mut Reading, processes: &[Process]) -> Self {
        let now = node.read_sensors(tile);
        let last = std::mem::replace(last, now);
        let seconds = Duration::from_nanos(now.time.0 - last.time.0).as_secs_f64();
        let status_of = |process: &Process| {
            let used = Some(process.usage_of(tile)).filter(|used| used.is_used())?;
            Some(ProcessStatus {
                pid: process.pid(),
                name: process.name(),
                memory: used.memory,
                launches: used.engines.iter().map(|engine| engine.launches).sum(),
                bytes_copied: used.engines.iter().map(|engine| engine.bytes_copied).sum(),
            })
        };
        let processes: Vec<_> = processes.iter().filter_map(status_of).collect();
        let ports = node.topology.select_ports(Some(tile.card), Some(tile.index), None);
        Self {
            card: tile.card,
            tile: tile.index,
            state: match node.tile_health(tile) {
                _ if node.card(tile.card).is_lost() => "lost",
                EngineHealth::Hung => "hung",
                EngineHealth::Slow(_) => "slow",
                EngineHealth::Normal => "ok",
            },
            links_down: ports.filter(|&port| !node.is_up(port)).count(),
            memory_used: processes.iter().map(|process| process.memory).sum(),
            memory_capacity: node.topology.cards[tile.card].capacity,
            load: ((now.busy - last.busy).as_secs_f64() / seconds).min(1.),
            power: (now.microjoules - last.microjoules) as f64 / 1e6 / seconds,
            frequency: now.frequency,
            temperature: now.celsius,
            processes,
        }
    }
}

impl Snapshot {
    fn text(&self) -> String {
        let row = |tile: &TileStatus| {
            let processes = tile.processes.iter();
            let processes = processes.map(|process| {
                format!("{} {} ({})", process.pid, process.name, bytes_text(process.memory))
            });
            [
                format!("{}.{}", tile.card, tile.tile),
                match tile.links_down {
                    0 => tile.state.into(),
                    links => format!("{}, links down: {links}", tile.state),
                },
                format!("{} of {}", bytes_text(tile.memory_used), bytes_text(tile.memory_capacity)),
                format!("{:.0}%", tile.load * 100.),
                format!("{:.0} W", tile.power),
                format!("{:.0} C", tile.temperature),
                processes.collect::<Vec<_>>().join(", "),
            ]
        };
        let titles = ["TILE", "STATE", "MEMORY", "LOAD", "POWER", "TEMP", "PROCESSES"];
        format!(
            "Node {} ({})\n{}",
            self.node,
            self.topology,
            table(titles, self.tiles.iter().map(row))
        )
    }
}
