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

# Linked statically where the system has the archives: two more libraries to load would slow every rank's start.
pkg_check_modules(NCURSES REQUIRED ncursesw)
add_library(curses INTERFACE)
target_include_directories(curses SYSTEM INTERFACE ${NCURSES_INCLUDE_DIRS})
foreach(name IN LISTS NCURSES_LIBRARIES)
  find_library(CURSES_${name} NAMES lib${name}.a ${name} HINTS ${NCURSES_LIBRARY_DIRS} ${NCURSES_LIBDIR} REQUIRED)
  target_link_libraries(curses INTERFACE ${CURSES_${name}})
endforeach()

find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY NAMES libcsv.a csv REQUIRED)
add_library(csv_parser INTERFACE)
target_include_directories(csv_parser SYSTEM INTERFACE ${CSV_INCLUDE_DIR})
target_link_libraries(csv_parser INTERFACE ${CSV_LIBRARY})
