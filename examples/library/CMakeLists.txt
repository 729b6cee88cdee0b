# Also a project of its own, which shows how to link an installed gpuseat:
#     cmake -S examples/library -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(gpuseat_library_examples LANGUAGES C CXX)
if(NOT TARGET gpuseat::gpuseat)
  find_package(gpuseat 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)

function(example name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gpuseat::gpuseat Threads::Threads ${ARGN})
  target_compile_options(${name} PRIVATE
    $<$<COMPILE_LANGUAGE:C,CXX>:-Wall -Wextra $<$<BOOL:${GPUSEAT_WERROR}>:-Werror>>)
  if(GPUSEAT_SANITIZE)
    target_link_options(${name} PRIVATE -fsanitize=${GPUSEAT_SANITIZE})
  endif()
endfunction()

example(seat_threads seat_threads.cpp)

find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
  example(seat_mpi seat_mpi.c MPI::MPI_C)
endif()

include(CheckLanguage)
check_language(Fortran)
if(CMAKE_Fortran_COMPILER)
  enable_language(Fortran)
  example(seat_fortran seat_fortran.f90)
endif()

if(CMAKE_CUDA_COMPILER_LOADED)
  example(gpu_threads gpu_threads.cu)
  set_target_properties(gpu_threads PROPERTIES CUDA_STANDARD 17)
endif()
