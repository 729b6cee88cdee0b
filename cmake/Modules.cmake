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
  target_link_options(own_runtime INTERFACE -static-libstdc++ -static-libgcc LINKER:--gc-sections)
endif()

# gpuseat_module(NAME USES module... LIBRARIES target...) builds src/NAME.
# A module finds only its own headers and those of the modules that it uses, which enforces their direction.
function(gpuseat_module name)
  cmake_parse_arguments(ARG "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  set(headers ${PROJECT_BINARY_DIR}/modules/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${name} ${headers}/${name} SYMBOLIC)
  list(TRANSFORM ARG_USES PREPEND gpuseat_)
  add_library(gpuseat_${name} STATIC ${sources})
  target_include_directories(gpuseat_${name} PUBLIC ${headers})
  target_link_libraries(gpuseat_${name} PUBLIC gpuseat_flags fmt_headers ${ARG_USES} PRIVATE ${ARG_LIBRARIES})
endfunction()
