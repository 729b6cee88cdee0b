/* An MPI program that seats its own ranks, and so needs no wrapper. */
#include <gpuseat/gpuseat.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const char* variable(const char* name) {
  const char* value = getenv(name); /* NOLINT(concurrency-mt-unsafe): nothing sets variables now */
  return value == NULL ? "" : value;
}

int main(int count, char** arguments) {
  /* Before MPI_Init, in which a CUDA-aware MPI may start CUDA. */
  if (gpuseat_seat_launched_process(NULL) != GPUSEAT_OK) {
    (void)fprintf(stderr, "%s\n", gpuseat_last_error());
    return 1;
  }
  int rank = 0;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0 && *gpuseat_process_warnings() != '\0')
    (void)fprintf(stderr, "%s\n", gpuseat_process_warnings());
  printf("rank=%d gpus=%s cpus=%s mps=%d\n", rank, variable("GPUSEAT_SEAT_GPUS"),
         variable("GPUSEAT_SEAT_CPUS"), *variable("CUDA_MPS_PIPE_DIRECTORY") != '\0');
  return MPI_Finalize();
}
