#!/bin/sh
# Runs a program with only the tile whose number is this rank's on its host.
export ZE_FLAT_DEVICE_HIERARCHY=FLAT
export ZE_AFFINITY_MASK="${MPI_LOCALRANKID:-${OMPI_COMM_WORLD_LOCAL_RANK:?not started by MPICH or Open MPI}}"
exec "$@"
