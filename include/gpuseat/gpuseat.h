/* libgpuseat gives a process, or each of its threads, a GPU and the cores and memory nearest to it.
 *
 * Any thread may call any function at any time, but for the two that seat the process. None prints or exits.
 * Those that return an int give GPUSEAT_OK or another of the codes below; gpuseat_last_error() then says why.
 * `options` are seating flags of `gpuseat run`, such as "--gpus 0,1 --mps off", or NULL. The GPUSEAT_*
 * variables and the settings files apply as they do to the command. */
#ifndef GPUSEAT_GPUSEAT_H
#define GPUSEAT_GPUSEAT_H

#ifdef __cplusplus
extern "C" {
#endif

enum {
  GPUSEAT_OK = 0,
  GPUSEAT_ERROR_ARGUMENT = 1, /* a null pointer, or a number out of range */
  GPUSEAT_ERROR_REFUSED = 2,  /* the options are wrong, or this node cannot meet them */
  GPUSEAT_ERROR_SYSTEM = 3,   /* the kernel refused, or the gpuseat program is missing */
  GPUSEAT_ERROR_CUDA = 4,     /* the driver is missing or failed, or does not show the seat's GPU */
  GPUSEAT_ERROR_TOO_LATE = 5, /* CUDA has started in this process, or the process is seated already */
  GPUSEAT_ERROR_MISPLACED = 6 /* the thread is not where its seat is */
};

/* Such as "0.1.0". */
const char* gpuseat_version(void);

/* Cause and remedy of this thread's last failure, or "". It lasts until the thread's next failure. */
const char* gpuseat_last_error(void);

/* Seats this process as one of `local_size` on its node: binds all its threads, sets the memory policy of the
 * calling one, starts MPS where ranks share a GPU, and sets the variables that `gpuseat run` would.
 * Call it once, before the first CUDA call, and while no other thread reads the environment. */
int gpuseat_seat_process(int local_rank, int local_size, const char* options);

/* The same by the launcher's variables, so that it can come before MPI_Init, in which some MPIs start CUDA.
 */
int gpuseat_seat_launched_process(const char* options);

/* What seating this process had to warn of, a line each, or "". It lasts as long as the process. */
const char* gpuseat_process_warnings(void);

/* 1 if it is too late to seat this process, else 0; not one of the codes. It loads and starts nothing. */
int gpuseat_cuda_has_started(void);

/* For a seat that another process has planned: binds all threads to `cpus`, and has the calling one prefer
 * the memory of the NUMA nodes `numa`, or with `only` use no other. Both are lists such as "0-7,16"; NULL or
 * "" leaves that as it is. */
int gpuseat_bind_process(const char* cpus, const char* numa, int only);

/* Seats for the GPUs and cores that this process has. A plan never changes, so threads can share one. */
typedef struct gpuseat_plan gpuseat_plan; /* NOLINT */

/* `seats` is from 1 to 8192. On failure *plan is NULL. */
int gpuseat_plan_create(int seats, const char* options, gpuseat_plan** plan);
/* Takes NULL too. */
void gpuseat_plan_destroy(gpuseat_plan* plan);

/* A seat's "gpus" (indices in PCI order), "uuids", "pci", "cpus", "numa" or "nic", with commas between
 * several, or the whole plan's "warnings" or "json". What is unknown is "". The text lasts as long as the
 * plan. */
int gpuseat_plan_get(const gpuseat_plan* plan, int seat, const char* key, const char** value);

/* Binds the calling thread to the seat's cores and memory, and makes the seat's first GPU current for it, for
 * CUDA's runtime and driver API alike. This starts CUDA. A seat without a GPU only binds. NVIDIA only. */
int gpuseat_seat_thread(const gpuseat_plan* plan, int seat);

/* Where the calling thread really is. */
typedef struct gpuseat_place { /* NOLINT */
  int cpu;                     /* on which it runs at this moment */
  int device;    /* CUDA's number for its GPU; -1 if it has none yet, and so would use the first */
  char uuid[48]; /* that GPU's, or "" */
  char pci[16];  /* likewise */
} gpuseat_place;

/* Starts nothing. */
int gpuseat_locate_thread(gpuseat_place* place);

/* GPUSEAT_ERROR_MISPLACED unless the calling thread has a GPU of the seat, and may run on its cores alone. */
int gpuseat_check_thread(const gpuseat_plan* plan, int seat);

#ifdef __cplusplus
}
#endif

#endif
