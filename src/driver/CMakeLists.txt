# The library inside CUDA programs. It also builds by itself, as the tests do for another processor.
cmake_minimum_required(VERSION 3.22)
project(gpuseat-driver LANGUAGES C CXX)
find_package(Threads REQUIRED)

# Stands for NVIDIA's driver when linking. At run time a link of this name leads to the real one.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(gpuseat-nvidia SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)

# It takes neither the C++ library nor a sanitizer along.
file(GLOB driver_sources CONFIGURE_DEPENDS *.cpp)
add_library(gpuseat-driver MODULE ${driver_sources})
set_target_properties(gpuseat-driver PROPERTIES LINKER_LANGUAGE C CXX_STANDARD 20 CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN"
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/libexec/gpuseat)
target_include_directories(gpuseat-driver PRIVATE ..)
target_compile_options(gpuseat-driver PRIVATE -O2 -fno-exceptions -fno-lto -U_GLIBCXX_ASSERTIONS -Wall -Wextra -Wshadow
  $<$<BOOL:${GPUSEAT_WERROR}>:-Werror>)
target_link_libraries(gpuseat-driver PRIVATE -Wl,--no-as-needed gpuseat-nvidia -Wl,--as-needed Threads::Threads
  ${CMAKE_DL_LIBS})
# Its symbol table is written to as it loads, so no code may share that page.
target_link_options(gpuseat-driver PRIVATE
  LINKER:-soname,libcuda.so.1,--no-undefined,--enable-new-dtags,-z,nodelete,-z,separate-code)
