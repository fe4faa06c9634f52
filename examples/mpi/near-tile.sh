#!/bin/sh
# Runs a program on one tile, and on the CPUs that are near that tile's card. It learns the node from
# sysfs, so it works alike on a real one and under zemock.
#
#     zemock run -t aurora --placement -- mpiexec -n 12 ./near-tile.sh ./ring
set -eu
rank="${MPI_LOCALRANKID:-${PALS_LOCAL_RANKID:-${OMPI_COMM_WORLD_LOCAL_RANK:?not started by mpiexec}}}"

# A line for each tile of the data centre cards, in the order in which Level Zero numbers them.
tiles=$(for card in /sys/bus/pci/drivers/i915/*:*; do
    [ "$(cat "$card/class")" = 0x038000 ] || continue
    for _ in "$card"/drm/card*/gt/gt*; do echo "$card"; done
done)
index=$((rank % $(echo "${tiles:?no card is bound to i915}" | wc -l)))
card=$(echo "$tiles" | sed -n "$((index + 1))p")

export ZE_FLAT_DEVICE_HIERARCHY=FLAT ZE_AFFINITY_MASK="$index"
exec taskset --cpu-list "$(cat "$card/local_cpulist")" "$@"
