//! Measures how much more memory this process can touch before the kernel's OOM killer ends it, on
//! the machine and within its cgroups.

use std::fs::read_to_string;
use std::path::Path;

/// Memory that is free, or that the kernel could free by dropping caches and by swapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Headroom {
    pub available: u64,
    pub total: u64,
    /// Whether a cgroup sets the limit, and not the machine.
    pub is_cgroup: bool,
}

/// Where one version of cgroups keeps its figures.
struct Controller {
    mount: &'static str,
    /// What stands between the colons of its line in `/proc/self/cgroup`.
    name: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The keys in `memory.stat` of what can be dropped.
    caches: [&'static str; 2],
    swap_limit: &'static str,
    swap_usage: &'static str,
    /// Whether those two files count memory and swap together.
    swap_includes_memory: bool,
}

const CONTROLLERS: [Controller; 2] = [
    Controller {
        mount: "/sys/fs/cgroup",
        name: "",
        limit: "memory.max",
        usage: "memory.current",
        caches: ["active_file", "inactive_file"],
        swap_limit: "memory.swap.max",
        swap_usage: "memory.swap.current",
        swap_includes_memory: false,
    },
    Controller {
        mount: "/sys/fs/cgroup/memory",
        name: "memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        caches: ["total_active_file", "total_inactive_file"],
        swap_limit: "memory.memsw.limit_in_bytes",
        swap_usage: "memory.memsw.usage_in_bytes",
        swap_includes_memory: true,
    },
];

impl Headroom {
    /// The least that the machine and each cgroup round this process allow.
    pub fn measure() -> Option<Self> {
        let meminfo = read_to_string("/proc/meminfo").ok()?;
        let bytes = |key| field(&meminfo, key).map(|kib| kib << 10);
        let free_swap = bytes("SwapFree:")?;
        let (available, total) = (bytes("MemAvailable:")? + free_swap, bytes("MemTotal:")?);
        let mut least = Self { available, total, is_cgroup: false };
        for line in read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
            let [_, names, path] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
            let is_named = |it: &&Controller| names.split(',').any(|name| name == it.name);
            for controller in CONTROLLERS.iter().filter(is_named) {
                for group in Path::new(path.trim_start_matches('/')).ancestors() {
                    let own = controller.headroom(group, total, free_swap);
                    least = own.filter(|own| own.available < least.available).unwrap_or(least);
                }
            }
        }
        Some(least)
    }
}

impl Controller {
    /// None if the group has no limit below the machine's.
    fn headroom(&self, group: &Path, machine: u64, free_swap: u64) -> Option<Headroom> {
        let read = |file| read_to_string(Path::new(self.mount).join(group).join(file)).ok();
        let number = |file| read(file)?.trim().parse::<u64>().ok();
        let total = number(self.limit).filter(|&limit| limit < machine)?;
        let unused = total.saturating_sub(number(self.usage)?);
        let stat = read("memory.stat")?;
        let caches: u64 = self.caches.iter().filter_map(|key| field(&stat, key)).sum();
        let swap = match (number(self.swap_limit), number(self.swap_usage)) {
            (Some(limit), Some(usage)) if self.swap_includes_memory => {
                limit.saturating_sub(usage).saturating_sub(unused)
            }
            (Some(limit), Some(usage)) => limit.saturating_sub(usage),
            _ => u64::MAX,
        };
        Some(Headroom { available: unused + caches + swap.min(free_swap), total, is_cgroup: true })
    }
}

/// The bytes of memory files that this process has touched and still maps.
pub fn resident_shared() -> Option<u64> {
    let status = std::fs::read("/proc/self/status").ok()?;
    field(&String::from_utf8_lossy(&status), "RssShmem:").map(|kib| kib << 10)
}

/// The number after `key`, in lines that each hold a key and a number.
fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        (words.next() == Some(key)).then(|| words.next()?.parse().ok())?
    })
}
