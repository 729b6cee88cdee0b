# The probes' own logic needs no CUDA, so that the tests can put a stand-in GPU under it.
foreach(name timer products)
  add_library(${name}_main OBJECT ${name}_main.cpp)
  target_include_directories(${name}_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name}_main PUBLIC gpuseat_flags own_runtime)
endforeach()

if(NOT GPUSEAT_WITH_CUDA)
  return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/gpuseat)
add_library(cuda_device STATIC device.cu)
gpuseat_cuda_target(cuda_device)

add_executable(gpuseat-timer)
target_link_libraries(gpuseat-timer PRIVATE timer_main cuda_device)
install(TARGETS gpuseat-timer DESTINATION libexec/gpuseat)

# FP8 came with CUDA 11.8.
if(TARGET CUDA::cublasLt AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 11.8)
  add_library(cuda_products STATIC products.cu)
  gpuseat_cuda_target(cuda_products)
  target_link_libraries(cuda_products PRIVATE CUDA::cublas CUDA::cublasLt)
  add_executable(gpuseat-products)
  target_link_libraries(gpuseat-products PRIVATE products_main cuda_products cuda_device)
  set_target_properties(gpuseat-products PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS gpuseat-products DESTINATION libexec/gpuseat)
endif()
