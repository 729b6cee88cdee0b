#pragma once

#include "base/environment.h"
#include "placement/plan.h"

/// The variables that tell OpenMP of a seat's cores.
namespace gpuseat::placement {

void add_threads(const Plan& plan, const Seat& seat, const programs::Requirements& program,
                 const Environment& env, EnvironmentChanges& changes);

/// The first level of an OMP_NUM_THREADS that the user chose; 0 if there is none.
int chosen_threads(const Environment& env);

/// What a program will do with threads in this seat that the user should know of.
Warnings thread_warnings(const Plan& plan, const Seat& seat, const programs::Requirements& program,
                         const Environment& env);

}  // namespace gpuseat::placement
