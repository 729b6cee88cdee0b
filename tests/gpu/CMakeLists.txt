set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
gpuseat_cuda_program(allocate allocate.cu)
gpuseat_cuda_program(ipc_exchange ipc_exchange.cu)
gpuseat_cuda_program(iterate iterate.cu)
