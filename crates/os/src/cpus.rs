//! The host's CPUs: how they are grouped, which of them stand for each socket of a virtual node,
//! and which this process may run on.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// Linux allows no more.
const MAX_CPUS: usize = 8192;

/// CPUs by the kernel's numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CpuSet(BTreeSet<usize>);

impl CpuSet {
    /// Reads the kernel's notation, as in `0-3,8`.
    pub fn parse(list: &str) -> Option<Self> {
        let mut cpus = BTreeSet::new();
        for range in list.trim().split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            cpus.extend(
                first.parse::<usize>().ok()?..=last.parse().ok().filter(|&it| it < MAX_CPUS)?,
            );
        }
        Some(Self(cpus))
    }

    /// Those that this process's main thread may run on.
    pub fn of_this_process() -> Option<Self> {
        let mut mask = [0_u64; MAX_CPUS / 64];
        // SAFETY: the kernel writes no more than the given size.
        let status = unsafe {
            libc::sched_getaffinity(libc::getpid(), size_of_val(&mask), mask.as_mut_ptr().cast())
        };
        let words = mask.iter().enumerate().filter(|(_, word)| **word != 0);
        let cpus = words.flat_map(|(index, word)| {
            (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| index * 64 + bit)
        });
        (status == 0).then(|| cpus.collect())
    }

    /// In ascending order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        self.0.iter().copied()
    }

    pub fn contains(&self, cpu: usize) -> bool {
        self.0.contains(&cpu)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }
}

impl FromIterator<usize> for CpuSet {
    fn from_iter<T: IntoIterator<Item = usize>>(cpus: T) -> Self {
        Self(cpus.into_iter().collect())
    }
}

/// The CPUs that the host or the container has. Each list of groups covers them all, in the order of the first CPU.
#[derive(Clone, Debug)]
pub struct HostCpus {
    pub all: CpuSet,
    pub packages: Vec<CpuSet>,
    /// The NUMA nodes that have CPUs, with their numbers. A kernel without NUMA has none.
    pub numa_nodes: Vec<(usize, CpuSet)>,
    /// Those that share a cache of level 3.
    pub caches: Vec<CpuSet>,
    pub cores: Vec<CpuSet>,
}

impl HostCpus {
    /// It does not depend on this process's affinity, so all ranks of a job agree.
    pub fn read() -> Self {
        let system = Path::new("/sys/devices/system");
        let list = |file: &str| CpuSet::parse(&fs::read_to_string(system.join(file)).ok()?);
        // The root of the control groups has all CPUs that are online, or in a container, its share.
        let lists = [
            "/sys/fs/cgroup/cpuset.cpus.effective",
            "/sys/fs/cgroup/cpuset/cpuset.effective_cpus",
            "cpu/online",
        ];
        let all = lists.into_iter().find_map(list).or_else(CpuSet::of_this_process);
        let all = all.filter(|all| !all.0.is_empty()).unwrap_or(CpuSet::from_iter([0]));
        let groups = |file: &str, whole_by_default: bool| {
            let mut groups = Vec::<CpuSet>::new();
            for cpu in all.iter() {
                if !groups.iter().any(|group| group.contains(cpu)) {
                    let default =
                        || if whole_by_default { all.clone() } else { CpuSet::from_iter([cpu]) };
                    let group = list(&format!("cpu/cpu{cpu}/{file}")).unwrap_or_else(default);
                    groups.push(CpuSet(&group.0 & &all.0));
                }
            }
            groups
        };
        let node = |number| {
            let cpus = &list(&format!("node/node{number}/cpulist"))?.0 & &all.0;
            (!cpus.is_empty()).then_some((number, CpuSet(cpus)))
        };
        Self {
            packages: groups("topology/core_siblings_list", true),
            numa_nodes: list("node/has_cpu")
                .iter()
                .flat_map(CpuSet::iter)
                .filter_map(node)
                .collect(),
            caches: groups("cache/index3/shared_cpu_list", true),
            cores: groups("topology/thread_siblings_list", false),
            all,
        }
    }

    /// The CPUs that stand for each of a node's `sockets`.
    ///
    /// The largest groups of which there are enough are dealt out in order and in even shares, so a
    /// host with as many sockets maps one to one. Sockets share a CPU only if they outnumber the CPUs.
    pub fn divide(&self, sockets: usize) -> Vec<CpuSet> {
        let nodes = Vec::from_iter(self.numa_nodes.iter().map(|(_, cpus)| cpus.clone()));
        let threads = Vec::from_iter(self.all.iter().map(|cpu| CpuSet::from_iter([cpu])));
        let levels = [&self.packages, &nodes, &self.caches, &self.cores];
        let groups = levels.into_iter().find(|groups| groups.len() >= sockets).unwrap_or(&threads);
        let start = |socket: usize| socket * groups.len() / sockets;
        let share = |socket| &groups[start(socket)..start(socket + 1).max(start(socket) + 1)];
        (0..sockets).map(|socket| share(socket).iter().flat_map(CpuSet::iter).collect()).collect()
    }

    /// The one package that has all of these CPUs.
    pub fn package_of(&self, cpus: &CpuSet) -> Option<usize> {
        let mut having = (0..self.packages.len()).filter(|&it| self.packages[it].overlaps(cpus));
        having.next().filter(|_| having.next().is_none())
    }

    /// The first NUMA node that has any of these CPUs.
    pub fn numa_node_of(&self, cpus: &CpuSet) -> Option<usize> {
        self.numa_nodes.iter().find(|(_, own)| own.overlaps(cpus)).map(|&(number, _)| number)
    }
}

/// The number of the CPU that this thread is on, which may change at any time.
pub fn current() -> usize {
    // SAFETY: it takes nothing, and only reads.
    unsafe { libc::sched_getcpu() }.max(0) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sets(lists: &str) -> Vec<CpuSet> {
        lists.split(' ').map(|list| CpuSet::parse(list).unwrap()).collect()
    }

    /// Four cores of two threads.
    fn host(packages: &str) -> HostCpus {
        HostCpus {
            all: CpuSet::parse("0-7").unwrap(),
            packages: sets(packages),
            numa_nodes: sets(packages).into_iter().enumerate().collect(),
            caches: sets(packages),
            cores: sets("0,4 1,5 2,6 3,7"),
        }
    }

    #[test]
    fn sockets_get_the_largest_groups_of_which_there_are_enough() {
        assert_eq!(host("0,2,4,6 1,3,5,7").divide(2), sets("0,2,4,6 1,3,5,7"));
        assert_eq!(host("0,2,4,6 1,3,5,7").divide(1), sets("0-7"));
        assert_eq!(host("0-7").divide(2), sets("0-1,4-5 2-3,6-7"));
        assert_eq!(host("0-7").divide(3), sets("0,4 1,5 2-3,6-7"));
        assert_eq!(host("0-7").divide(10), sets("0 0 1 2 3 4 4 5 6 7"));
        assert_eq!(host("0-7").divide(0), []);
    }

    #[test]
    fn a_card_that_is_near_every_package_has_none() {
        let host = host("0-3 4-7");
        assert_eq!(
            sets("4-5 0-7").iter().map(|it| host.package_of(it)).collect::<Vec<_>>(),
            [Some(1), None]
        );
    }
}
