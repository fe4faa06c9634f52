//! The table of `--placement`: where each rank ran, followed by what is poor about that.

use std::collections::{BTreeMap, BTreeSet};

use zemock_os::cpus::CpuSet;
use zemock_report::{TileUsage, Usage, numbered, ranges_text, table};
use zemock_topology::{Tile, Topology};

type Numbers = BTreeSet<usize>;

/// Whom a remark names. The processes of one rank count as one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Rank(usize),
    /// A process that no launcher has numbered, by its pid.
    Process(usize),
}

struct Row<'a> {
    owner: Owner,
    usage: &'a Usage,
    /// The tiles that it used, each with the c-slices. If it used none, those that it could see.
    tiles: BTreeMap<Tile, Numbers>,
    cpus: &'a str,
    cpu_sockets: Numbers,
    card_sockets: Numbers,
}

/// `sockets` has the host's CPUs that stand for each socket of the topology. `lone_rank` is one
/// that cannot see the job's other ranks.
pub fn text(
    processes: &[Usage],
    topology: &Topology,
    sockets: &[CpuSet],
    lone_rank: Option<usize>,
) -> String {
    let mut rows = Vec::from_iter(processes.iter().map(|usage| Row::new(usage, topology, sockets)));
    // Launchers and scripts count the devices too.
    let only_looked =
        |row: &Row| matches!(row.owner, Owner::Process(_)) && row.usage.tiles.is_empty();
    if !rows.iter().all(only_looked) {
        rows.retain(|row| !only_looked(row));
    }
    let busy = BTreeSet::from_iter(
        rows.iter().filter(|row| !row.usage.tiles.is_empty()).map(|row| row.owner),
    );
    rows.retain(|row| !row.usage.tiles.is_empty() || !busy.contains(&row.owner));
    rows.sort_by_key(|row| (row.owner, row.usage.pid));

    let titles = ["RANK", "PROCESS", "TILES", "C-SLICES", "CPUS", "CPU SOCKET", "CARD SOCKET"];
    let idle = match lone_rank.filter(|&rank| rows.iter().all(|row| row.owner == Owner::Rank(rank)))
    {
        Some(rank) => vec![format!(
            "alone: rank {rank} has a node of its own; give all ranks one --node to see shared and idle tiles"
        )],
        None => idleness(&rows, topology),
    };
    let remarks = [sharing(&rows), idle, distances(&rows, sockets)].concat();
    table(titles, rows.iter().map(Row::cells)) + &remarks.join("\n")
}

impl<'a> Row<'a> {
    fn new(usage: &'a Usage, topology: &Topology, sockets: &[CpuSet]) -> Self {
        let binding = usage.binding.as_ref();
        let mut tiles = BTreeMap::from_iter(own_tiles(usage).map(|used| {
            let cslices = used.engines.iter().filter(|engine| engine.compute);
            (
                Tile { card: used.card, index: used.tile },
                cslices.map(|it| it.index as usize).collect(),
            )
        }));
        if tiles.is_empty() {
            let visible = binding.into_iter().flat_map(|binding| &binding.visible);
            tiles.extend(visible.map(|&(card, index)| (Tile { card, index }, Numbers::new())));
        }
        let cpus = binding.map_or("", |binding| &binding.cpus);
        let allowed = CpuSet::parse(cpus).unwrap_or_default();
        let socket_of = |tile: &Tile| Some(topology.cards.get(tile.card)?.socket? as usize);
        Self {
            owner: binding
                .and_then(|it| it.rank)
                .map_or(Owner::Process(usage.pid as usize), Owner::Rank),
            usage,
            cpus,
            cpu_sockets: (0..sockets.len()).filter(|&it| sockets[it].overlaps(&allowed)).collect(),
            card_sockets: tiles.keys().filter_map(socket_of).collect(),
            tiles,
        }
    }

    fn cells(&self) -> [String; 7] {
        let listed = |numbers: &Numbers| ranges_text(numbers.iter().copied());
        let unused =
            if self.usage.tiles.is_empty() && !self.tiles.is_empty() { " (unused)" } else { "" };
        let cells = [
            if let Owner::Rank(rank) = self.owner { rank.to_string() } else { String::new() },
            format!("{} {}", self.usage.pid, self.usage.name),
            tiles_text(self.tiles.keys()) + unused,
            listed(&self.tiles.values().flatten().copied().collect()),
            self.cpus.into(),
            listed(&self.cpu_sockets),
            listed(&self.card_sockets),
        ];
        cells.map(|cell| if cell.is_empty() { "-".into() } else { cell })
    }
}

/// The tiles that a process worked on, or kept data on.
///
/// Runtimes make a small allocation on each tile that they see, which says nothing of placement.
fn own_tiles(usage: &Usage) -> impl Iterator<Item = &TileUsage> {
    const BOOKKEEPING: u64 = 1 << 20;
    let is_significant =
        |tile: &TileUsage| !tile.engines.is_empty() || tile.peak_memory >= BOOKKEEPING;
    let has_any = usage.tiles.iter().any(is_significant);
    usage.tiles.iter().filter(move |tile| !has_any || is_significant(tile))
}

/// A line for each set of ranks that have tiles in common.
fn sharing(rows: &[Row]) -> Vec<String> {
    let mut users = BTreeMap::<Tile, BTreeMap<Owner, Numbers>>::new();
    for row in rows {
        for (&tile, cslices) in &row.tiles {
            users.entry(tile).or_default().entry(row.owner).or_default().extend(cslices);
        }
    }
    let mut shared = BTreeMap::<_, Vec<Tile>>::new();
    for (tile, users) in users.iter().filter(|(_, users)| users.len() > 1) {
        let mut taken = Numbers::new();
        let are_apart =
            users.values().all(|own| !own.is_empty() && own.iter().all(|&it| taken.insert(it)));
        shared.entry((Vec::from_iter(users.keys().copied()), are_apart)).or_default().push(*tile);
    }
    let line = |((owners, are_apart), tiles): ((Vec<_>, _), Vec<_>)| {
        let how = if are_apart { ", each on c-slices of its own" } else { "" };
        format!("shared: {} by {}{how}", named_tiles(&tiles), owners_text(owners))
    };
    shared.into_iter().map(line).collect()
}

fn idleness(rows: &[Row], topology: &Topology) -> Vec<String> {
    let taken = BTreeSet::from_iter(rows.iter().flat_map(|row| row.tiles.keys()));
    let idle =
        Vec::from_iter(topology.select_tiles(None, None).filter(|tile| !taken.contains(tile)));
    Vec::from_iter((!idle.is_empty()).then(|| format!("idle: {}", named_tiles(&idle))))
}

/// A rank is far from a card if none of its CPUs is on the card's socket, and unbound if only some are.
fn distances(rows: &[Row], sockets: &[CpuSet]) -> Vec<String> {
    let (mut far, mut unbound) = (BTreeMap::<_, BTreeSet<Owner>>::new(), BTreeSet::new());
    for row in rows.iter().filter(|row| !row.cpu_sockets.is_empty() && !row.card_sockets.is_empty())
    {
        let distant = Numbers::from_iter(row.card_sockets.difference(&row.cpu_sockets).copied());
        let is_near = |cpu| row.card_sockets.iter().any(|&socket| sockets[socket].contains(cpu));
        if !distant.is_empty() {
            far.entry((row.cpu_sockets.clone(), distant)).or_default().insert(row.owner);
        } else if !CpuSet::parse(row.cpus).unwrap_or_default().iter().all(is_near) {
            unbound.insert(row.owner);
        }
    }
    let far = far.into_iter().map(|((cpus, cards), owners)| {
        let [cpus, cards] = [cpus, cards].map(|sockets| numbered("socket", sockets));
        format!("far: {}, with CPUs on {cpus} and a card on {cards}", owners_text(owners))
    });
    let unbound = (!unbound.is_empty())
        .then(|| format!("unbound: {}, with CPUs beyond the card's socket", owners_text(unbound)));
    far.chain(unbound).collect()
}

fn tiles_text<'a>(tiles: impl IntoIterator<Item = &'a Tile>) -> String {
    Vec::from_iter(tiles.into_iter().map(|tile| format!("{}.{}", tile.card, tile.index))).join(",")
}

fn named_tiles(tiles: &[Tile]) -> String {
    format!("tile{} {}", if tiles.len() == 1 { "" } else { "s" }, tiles_text(tiles))
}

fn owners_text(owners: impl IntoIterator<Item = Owner>) -> String {
    let (mut ranks, mut pids) = (Vec::new(), Vec::new());
    for owner in owners {
        match owner {
            Owner::Rank(rank) => ranks.push(rank),
            Owner::Process(pid) => pids.push(pid),
        }
    }
    let kinds =
        [("rank", ranks), ("pid", pids)].into_iter().filter(|(_, numbers)| !numbers.is_empty());
    Vec::from_iter(kinds.map(|(noun, numbers)| numbered(noun, numbers))).join(" and ")
}

#[cfg(test)]
mod tests {
    use zemock_report::{Binding, EngineUsage};
    use zemock_topology::Description;

    use super::*;

    /// A process that sees tile `card`.0, and has launched on one of its c-slices or on none.
    fn process(
        pid: u32,
        rank: Option<usize>,
        cpus: &str,
        card: usize,
        cslice: Option<u32>,
    ) -> Usage {
        let used = cslice.map(|index| {
            let engine =
                EngineUsage { ordinal: 0, index, compute: true, launches: 1, bytes_copied: 0 };
            TileUsage { card, tile: 0, memory: 0, peak_memory: 0, engines: vec![engine] }
        });
        let binding = Binding { rank, cpus: cpus.into(), visible: vec![(card, 0)] };
        Usage { pid, name: "app".into(), tiles: Vec::from_iter(used), binding: Some(binding) }
    }

    #[test]
    fn shared_and_idle_tiles_and_distant_ranks_are_pointed_out() {
        let aurora =
            Description::read("aurora".as_ref()).unwrap().parse(std::iter::empty()).unwrap();
        let sockets = ["0-3", "4-7"].map(|cpus| CpuSet::parse(cpus).unwrap());
        let processes = [
            process(9, None, "0-7", 0, None),
            process(10, Some(0), "0", 0, Some(0)),
            process(11, Some(1), "1", 0, Some(1)),
            process(12, Some(2), "4-5", 1, Some(0)),
            process(13, Some(3), "0-7", 1, Some(0)),
            process(14, Some(4), "6", 5, None),
            process(15, Some(0), "0", 4, None),
        ];
        let expected = "\
RANK  PROCESS  TILES         C-SLICES  CPUS  CPU SOCKET  CARD SOCKET
0     10 app   0.0           0         0     0           0
1     11 app   0.0           1         1     0           0
2     12 app   1.0           0         4-5   1           0
3     13 app   1.0           0         0-7   0-1         0
4     14 app   5.0 (unused)  -         6     1           1
shared: tile 0.0 by ranks 0-1, each on c-slices of its own
shared: tile 1.0 by ranks 2-3
idle: tiles 0.1,1.1,2.0,2.1,3.0,3.1,4.0,4.1,5.1
far: rank 2, with CPUs on socket 1 and a card on socket 0
unbound: rank 3, with CPUs beyond the card's socket";
        assert_eq!(text(&processes, &aurora, &sockets, None), expected);
    }
}
