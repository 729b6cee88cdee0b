// An MPI program whose result shows who it ran with: it prints the mean of its ranks' arguments.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int count, char** arguments) {
  MPI_Init(&count, &arguments);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  double value = strtod(arguments[1], NULL);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  printf("result %g on %d\n", value / size, size);
  return MPI_Finalize();
}
