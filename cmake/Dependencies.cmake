find_package(PkgConfig REQUIRED)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)
find_package(fmt 8 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
# Only toml++'s headers are used: its packaged library is shared, and would be loaded at every start.
find_path(TOML_INCLUDE_DIR toml++/toml.h REQUIRED)

add_library(fmt_headers INTERFACE)
target_include_directories(fmt_headers SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
add_library(toml_headers INTERFACE)
target_include_directories(toml_headers SYSTEM INTERFACE ${TOML_INCLUDE_DIR})

# Linked statically where the system has the archives: each library to load would slow every rank's start.
function(static_package target package)
  pkg_check_modules(${target} REQUIRED ${package})
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE_DIRS})
  foreach(name IN LISTS ${target}_LIBRARIES)
    find_library(LIBRARY_${name} NAMES lib${name}.a ${name} HINTS ${${target}_LIBRARY_DIRS} ${${target}_LIBDIR} REQUIRED)
    target_link_libraries(${target} INTERFACE ${LIBRARY_${name}})
  endforeach()
endfunction()
static_package(curses ncursesw)
static_package(pcre2 libpcre2-8)
target_compile_definitions(pcre2 INTERFACE PCRE2_CODE_UNIT_WIDTH=8)

find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY NAMES libcsv.a csv REQUIRED)
add_library(csv_parser INTERFACE)
target_include_directories(csv_parser SYSTEM INTERFACE ${CSV_INCLUDE_DIR})
target_link_libraries(csv_parser INTERFACE ${CSV_LIBRARY})
