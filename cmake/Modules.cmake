# The flags of everything that the project compiles as C++.
add_library(gpuseat_flags INTERFACE)
target_compile_options(gpuseat_flags INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffunction-sections -fdata-sections
  $<$<BOOL:${GPUSEAT_WERROR}>:-Werror>
  # GCC 12 sees overlapping copies in std::string that are not there (its bug 105329).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(GPUSEAT_SANITIZE)
  target_compile_options(gpuseat_flags INTERFACE
    -fsanitize=${GPUSEAT_SANITIZE} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -g1)
  target_link_options(gpuseat_flags INTERFACE -fsanitize=${GPUSEAT_SANITIZE})
endif()

# Loading libstdc++ takes half as long as all the rest of a rank's start, and an old system lacks a new enough one.
find_package(Threads REQUIRED)
add_library(own_runtime INTERFACE)
target_link_libraries(own_runtime INTERFACE Threads::Threads)
if(NOT GPUSEAT_SANITIZE)
  # gold would export parts of this copy, which breaks the libstdc++ of a library that is loaded later.
  target_link_options(own_runtime INTERFACE -static-libstdc++ -static-libgcc LINKER:--gc-sections,--exclude-libs,ALL)
endif()

file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/common_headers.cpp CONTENT "")
add_library(common_headers OBJECT ${PROJECT_BINARY_DIR}/common_headers.cpp)
target_link_libraries(common_headers PRIVATE gpuseat_flags fmt_headers)
target_precompile_headers(common_headers PRIVATE <algorithm> <array> <chrono> <cmath> <deque> <functional> <map>
  <memory> <numeric> <optional> <span> <stdexcept> <string> <vector> <fmt/core.h>)

function(gpuseat_link_headers name result)
  set(headers ${PROJECT_BINARY_DIR}/modules/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${headers}/${name} SYMBOLIC)
  set(${result} ${headers} PARENT_SCOPE)
endfunction()

# A module of which others use only the headers.
function(gpuseat_headers name)
  gpuseat_link_headers(${name} headers)
  add_library(gpuseat_${name} INTERFACE)
  target_include_directories(gpuseat_${name} INTERFACE ${headers})
endfunction()

# gpuseat_module(NAME [SHARED_TOO] USES module... LIBRARIES target...) builds src/NAME. SHARED_TOO is for what
# libgpuseat contains.
# A module finds only its own headers and those of the modules that it uses, which enforces their direction.
function(gpuseat_module name)
  cmake_parse_arguments(ARG "SHARED_TOO" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  gpuseat_link_headers(${name} headers)
  list(TRANSFORM ARG_USES PREPEND gpuseat_)
  add_library(gpuseat_${name} STATIC ${sources})
  target_include_directories(gpuseat_${name} PUBLIC ${headers})
  target_link_libraries(gpuseat_${name} PUBLIC gpuseat_flags fmt_headers ${ARG_USES} PRIVATE ${ARG_LIBRARIES})
  if(ARG_SHARED_TOO)
    set_target_properties(gpuseat_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  else()
    target_precompile_headers(gpuseat_${name} REUSE_FROM common_headers)
  endif()
endfunction()
