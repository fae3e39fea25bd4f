# Language level, warnings and the tools that keep builds quick.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# The evaluator and the emulator round after every operation, so the host compiler must as well.
add_compile_options(-ffp-contract=off -ffunction-sections -fdata-sections)
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # Newer versions name templates differently from the GCC that built the libraries.
  add_compile_options(-fclang-abi-compat=17)
endif()
if(HLOD_WERROR)
  add_compile_options(-Werror)
endif()
if(HLOD_FUZZ)
  set(HLOD_SANITIZE address,undefined)
  add_compile_options(-O1 -fsanitize=fuzzer-no-link)
endif()
if(HLOD_SANITIZE)
  add_compile_options(-fsanitize=${HLOD_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${HLOD_SANITIZE})
endif()

find_program(HLOD_PYTHON python3 HINTS /usr/bin REQUIRED)
find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let checkouts in different folders share objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1 CCACHE_INODECACHE=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
