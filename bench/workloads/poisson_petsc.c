/* The Poisson equation on the unit square by conjugate gradients, as a user of PETSc would write it.
 * The solution is known. -cells N sets the grid, and -repeats N the solves. */
#include <petscksp.h>

static PetscErrorCode assemble(Mat matrix, PetscInt cells) {
  PetscInt first, end;
  PetscFunctionBeginUser;
  PetscCall(MatGetOwnershipRange(matrix, &first, &end));
  for (PetscInt row = first; row < end; ++row) {
    const PetscInt x = row % cells, y = row / cells;
    /* PETSc skips a negative column. */
    const PetscInt columns[] = {y > 0 ? row - cells : -1, x > 0 ? row - 1 : -1, row,
                                x < cells - 1 ? row + 1 : -1, y < cells - 1 ? row + cells : -1};
    const PetscScalar weights[] = {-1, -1, 4, -1, -1};
    PetscCall(MatSetValues(matrix, 1, &row, 5, columns, weights, INSERT_VALUES));
  }
  PetscCall(MatAssemblyBegin(matrix, MAT_FINAL_ASSEMBLY));
  PetscCall(MatAssemblyEnd(matrix, MAT_FINAL_ASSEMBLY));
  PetscFunctionReturn(PETSC_SUCCESS);
}

int main(int argc, char** argv) {
  PetscInt cells = 1024, repeats = 1, iterations = 0;
  PetscLogDouble began, ended;
  PetscReal norm, error;
  Mat matrix;
  Vec exact, load, solution;
  KSP solver;

  PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-cells", &cells, NULL));
  PetscCall(PetscOptionsGetInt(NULL, NULL, "-repeats", &repeats, NULL));
  PetscCall(MatCreate(PETSC_COMM_WORLD, &matrix));
  PetscCall(MatSetSizes(matrix, PETSC_DECIDE, PETSC_DECIDE, cells * cells, cells * cells));
  PetscCall(MatSetFromOptions(matrix));
  PetscCall(MatSeqAIJSetPreallocation(matrix, 5, NULL));
  PetscCall(MatMPIAIJSetPreallocation(matrix, 5, NULL, 2, NULL));
  PetscCall(assemble(matrix, cells));
  PetscCall(MatCreateVecs(matrix, &exact, &load));
  PetscCall(VecDuplicate(exact, &solution));
  PetscCall(VecSet(exact, 1));
  /* This also starts CUDA, before the clock does. */
  PetscCall(MatMult(matrix, exact, load));

  PetscCall(KSPCreate(PETSC_COMM_WORLD, &solver));
  PetscCall(KSPSetOperators(solver, matrix, matrix));
  PetscCall(KSPSetType(solver, KSPCG));
  PetscCall(KSPSetTolerances(solver, 1e-8, PETSC_DEFAULT, PETSC_DEFAULT, PETSC_DEFAULT));
  PetscCall(KSPSetErrorIfNotConverged(solver, PETSC_TRUE));
  PetscCall(KSPSetFromOptions(solver));
  PetscCallMPI(MPI_Barrier(PETSC_COMM_WORLD));
  PetscCall(PetscTime(&began));
  for (PetscInt i = 0; i < repeats; ++i) PetscCall(KSPSolve(solver, load, solution));
  PetscCall(PetscTime(&ended));

  PetscCall(KSPGetIterationNumber(solver, &iterations));
  PetscCall(VecNorm(solution, NORM_2, &norm));
  PetscCall(VecAXPY(solution, -1, exact));
  PetscCall(VecNorm(solution, NORM_INFINITY, &error));
  PetscCheck(error < 1e-2, PETSC_COMM_WORLD, PETSC_ERR_PLIB, "the solution is off by %g", (double)error);
  PetscCall(PetscPrintf(PETSC_COMM_WORLD, "seconds=%.4f rate=%.4f result=%.6f iterations=%" PetscInt_FMT "\n",
                        ended - began, (double)repeats / (ended - began), (double)norm, iterations));
  PetscCall(KSPDestroy(&solver));
  PetscCall(VecDestroy(&solution));
  PetscCall(VecDestroy(&load));
  PetscCall(VecDestroy(&exact));
  PetscCall(MatDestroy(&matrix));
  PetscCall(PetscFinalize());
  return 0;
}
