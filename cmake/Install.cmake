# What `cmake --install` installs. The result can be moved, but for the paths in the systemd units.
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "Where libraries are installed")
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(programs hlod hloc hlo-run)
add_custom_target(installable)
add_dependencies(installable ${programs} libhlod libhlod_pjrt)

install(TARGETS ${programs} libhlod EXPORT hlodTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS libhlod_pjrt LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/hlod DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(HLOD_CARRY_LIBRARIES)
  foreach(program IN LISTS programs)
    install(CODE "
      set(prefix \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
      set(carry \"${HLOD_CARRY}\")
      execute_process(COMMAND \${carry} \${prefix}/${CMAKE_INSTALL_LIBDIR}/hlod
                              \${prefix}/${CMAKE_INSTALL_BINDIR}/${program}
                      COMMAND_ERROR_IS_FATAL ANY)")
  endforeach()
endif()
install(DIRECTORY gpu/api/include/hlod TYPE INCLUDE)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(DIRECTORY clients/cmake/example/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples/cmake
        PATTERN build EXCLUDE)
install(DIRECTORY clients/bazel DESTINATION ${CMAKE_INSTALL_DATADIR}/hlod PATTERN bazel-* EXCLUDE)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hlod)
write_basic_package_version_file(hlodConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT hlodTargets NAMESPACE hlod:: DESTINATION ${package_dir})
install(FILES clients/cmake/hlodConfig.cmake clients/cmake/hlodAddLibrary.cmake
              ${PROJECT_BINARY_DIR}/hlodConfigVersion.cmake DESTINATION ${package_dir})

# The prefix may be chosen as late as `cmake --install --prefix`.
configure_file(cmake/packaging/InstallGenerated.cmake.in InstallGenerated.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/InstallGenerated.cmake)

# `cpack` in the build folder makes a Debian package.
set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
# The format demands a maintainer. That is whoever makes the package, if they say so.
set(CPACK_DEBIAN_PACKAGE_MAINTAINER hlod)
if(DEFINED ENV{DEBEMAIL})
  set(CPACK_DEBIAN_PACKAGE_MAINTAINER "$ENV{DEBFULLNAME} <$ENV{DEBEMAIL}>")
endif()
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "compile server for XLA HLO")
set(CPACK_PACKAGE_DESCRIPTION
    "hlod compiles HLO and StableHLO modules for NVIDIA GPUs and caches the results.
This package has the daemon, its client, the runtime library with its headers,
and a CMake package. Compiling needs the CUDA Toolkit, but no GPU.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# These are loaded when they are needed. The toolkit comes from NVIDIA, in one of several ways.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS libcurl4)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS cuda-toolkit)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA cmake/packaging/debian/*)
include(CPack)
