# Every file finds the others relative to itself, so that an installation can be moved.
include(CMakePackageConfigHelpers)
set(generated ${PROJECT_BINARY_DIR}/generated)

add_custom_command(OUTPUT ${generated}/share/man/man1/gpuseat.1 COMMAND gpuseat manual ${generated}/share DEPENDS gpuseat)
add_custom_target(manual ALL DEPENDS ${generated}/share/man/man1/gpuseat.1)
configure_file(packaging/gpuseat.pc.in ${generated}/gpuseat.pc @ONLY)
write_basic_package_version_file(${generated}/gpuseat-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS gpuseat DESTINATION bin)
if(TARGET gpuseat-driver)
  install(TARGETS gpuseat-driver DESTINATION libexec/gpuseat)
endif()
install(TARGETS libgpuseat EXPORT gpuseat DESTINATION lib)
install(EXPORT gpuseat NAMESPACE gpuseat:: FILE gpuseat-config.cmake DESTINATION lib/cmake/gpuseat)
install(FILES ${generated}/gpuseat-config-version.cmake DESTINATION lib/cmake/gpuseat)
install(FILES ${generated}/gpuseat.pc DESTINATION lib/pkgconfig)
install(DIRECTORY include ${generated}/share DESTINATION .)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/gpuseat)
install(DIRECTORY docs examples DESTINATION share/doc/gpuseat PATTERN __pycache__ EXCLUDE)

install(DIRECTORY packaging/monitoring/ DESTINATION share/gpuseat USE_SOURCE_PERMISSIONS)

set(GPUSEAT_NOTICES "" CACHE STRING "Licence files of what is linked statically, to install too")
install(FILES ${GPUSEAT_NOTICES} DESTINATION share/doc/gpuseat/notices)

# The Python module looks for bin/gpuseat in the directories above its own, so the link makes it work from a build.
set(GPUSEAT_PYTHON_DIR lib/python3/dist-packages CACHE STRING "Where the Python module goes, below the prefix")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/gpuseat ${PROJECT_BINARY_DIR}/python/gpuseat SYMBOLIC)
install(DIRECTORY python/gpuseat DESTINATION ${GPUSEAT_PYTHON_DIR} PATTERN __pycache__ EXCLUDE)
configure_file(packaging/modulefile.in ${generated}/share/modulefiles/gpuseat/${PROJECT_VERSION} @ONLY)

# A wheel's command is the program itself: a Python script before it would slow each rank and change its signals.
if(SKBUILD)
  install(TARGETS gpuseat RUNTIME_DEPENDENCY_SET needed DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
  # A shared hwloc goes along, since the nodes that run the environment may lack the one that built it.
  install(RUNTIME_DEPENDENCY_SET needed DESTINATION ${SKBUILD_DATA_DIR}/libexec/gpuseat COMPONENT wheel
    PRE_INCLUDE_REGEXES "^libhwloc" PRE_EXCLUDE_REGEXES ".*")
  set_target_properties(gpuseat PROPERTIES INSTALL_RPATH "$ORIGIN/../libexec/gpuseat")
  if(TARGET gpuseat-driver)
    install(TARGETS gpuseat-driver DESTINATION ${SKBUILD_DATA_DIR}/libexec/gpuseat COMPONENT wheel)
  endif()
  # Not in lib, which `pip install --target` drops.
  install(TARGETS libgpuseat LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/libexec COMPONENT wheel NAMELINK_SKIP)
  install(DIRECTORY ${generated}/share DESTINATION ${SKBUILD_DATA_DIR} COMPONENT wheel PATTERN modulefiles EXCLUDE)
  install(DIRECTORY packaging/monitoring/ DESTINATION ${SKBUILD_DATA_DIR}/share/gpuseat USE_SOURCE_PERMISSIONS COMPONENT wheel)
  install(FILES ${GPUSEAT_NOTICES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT wheel)
endif()

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The gpuseat project")
set(CPACK_PACKAGE_FILE_NAME gpuseat-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION "It seats the ranks of MPI and CUDA jobs, runs NVIDIA MPS where they share a card,
and shows what the GPUs do, under any scheduler and without root.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
