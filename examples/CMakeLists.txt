gpuseat_cuda_program(nbody nbody.cu)
gpuseat_cuda_program(whereami whereami.cu)
gpuseat_cuda_program(poisson poisson/poisson.cu)
target_link_libraries(poisson PRIVATE CUDA::cusparse)
