/* Each rank reads its neighbour's device buffer through an IPC handle.
 *
 *     mpicc ring.c -lze_loader -o ring
 *     mpiexec -n 12 zemock run --node job -t aurora -- ./tile-per-rank.sh ./ring
 */
#include <level_zero/ze_api.h>
#include <mpi.h>
#include <stdio.h>

#define TRY(call)                                               \
    do {                                                        \
        ze_result_t result = (call);                            \
        if (result != ZE_RESULT_SUCCESS) {                      \
            fprintf(stderr, "%s gave %#x\n", #call, result);    \
            MPI_Abort(MPI_COMM_WORLD, 1);                       \
        }                                                       \
    } while (0)

enum { COUNT = 1 << 16 };

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;

    ze_driver_handle_t driver;
    ze_device_handle_t tile;
    ze_context_handle_t context;
    ze_command_list_handle_t list;
    ze_command_queue_desc_t blocking = {ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, .mode = ZE_COMMAND_QUEUE_MODE_SYNCHRONOUS};
    TRY(zeInit(ZE_INIT_FLAG_GPU_ONLY));
    TRY(zeDriverGet(&(uint32_t){1}, &driver));
    TRY(zeDeviceGet(driver, &(uint32_t){1}, &tile));
    TRY(zeContextCreate(driver, &(ze_context_desc_t){ZE_STRUCTURE_TYPE_CONTEXT_DESC}, &context));
    TRY(zeCommandListCreateImmediate(context, tile, &blocking, &list));

    static int received[COUNT];
    void *own, *theirs;
    ze_ipc_mem_handle_t offered, taken;
    TRY(zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC}, sizeof received, 0, tile, &own));
    TRY(zeCommandListAppendMemoryFill(list, own, &rank, sizeof rank, sizeof received, NULL, 0, NULL));
    TRY(zeMemGetIpcHandle(context, own, &offered));
    MPI_Sendrecv(&offered, sizeof offered, MPI_BYTE, right, 0, &taken, sizeof taken, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    TRY(zeMemOpenIpcHandle(context, tile, taken, 0, &theirs));
    TRY(zeCommandListAppendMemoryCopy(list, received, theirs, sizeof received, NULL, 0, NULL));
    TRY(zeMemCloseIpcHandle(context, theirs));

    int is_right = received[0] == left && received[COUNT - 1] == left, right_ranks;
    MPI_Allreduce(&is_right, &right_ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) printf("%d of %d ranks read their neighbour's buffer\n", right_ranks, ranks);
    TRY(zeMemFree(context, own));
    TRY(zeCommandListDestroy(list));
    TRY(zeContextDestroy(context));
    MPI_Finalize();
    return !is_right;
}
