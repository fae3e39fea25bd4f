# The mock driver and these tests are compiled against NVIDIA's own headers, and some ask the real
# cuDNN and ptxas. Where no toolkit has these, ./dev takes them from NVIDIA's packages on PyPI.
set(wheels $ENV{HOME}/.cache/hlod-dev/cuda-libraries/nvidia)
set(places ${wheels}/cu13 ${wheels}/cudnn $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /usr)
set(include_dirs "")
set(missing "")
foreach(header cuda.h cublasLt.h cudnn_graph.h cufft.h cusolverDn.h cusparse.h)
  find_path(HLOD_INCLUDE_${header} ${header} HINTS ${places} PATH_SUFFIXES include)
  if(HLOD_INCLUDE_${header})
    list(APPEND include_dirs ${HLOD_INCLUDE_${header}} ${HLOD_INCLUDE_${header}}/cccl)
  else()
    list(APPEND missing ${header})
  endif()
endforeach()
if(NOT missing)
  file(STRINGS ${HLOD_INCLUDE_cuda.h}/cuda.h cuda_13 REGEX "^#define CUDA_VERSION 13")
  if(NOT cuda_13)
    set(missing "a cuda.h of version 13")
  endif()
endif()
foreach(file libcudnn.so.9 ptxas)
  find_file(HLOD_FILE_${file} ${file} HINTS ${places}
            PATH_SUFFIXES bin lib64 lib lib/${CMAKE_LIBRARY_ARCHITECTURE})
  if(NOT HLOD_FILE_${file})
    list(APPEND missing ${file})
  endif()
endforeach()
if(missing)
  list(JOIN missing ", " missing)
  add_test(NAME cuda COMMAND sh -c "echo 'CMake did not find ${missing}: run ./dev test'; false")
  return()
endif()

file(GLOB mock_sources CONFIGURE_DEPENDS mock/*.cc)
list(FILTER mock_sources EXCLUDE REGEX "process\\.cc$")
add_library(hlod_mock_cuda OBJECT ${mock_sources})
target_include_directories(hlod_mock_cuda SYSTEM PUBLIC ${include_dirs})
target_link_libraries(hlod_mock_cuda PUBLIC hlod_emulator ${CMAKE_DL_LIBS})
hlod_precompile(hlod_mock_cuda common.h)

# With tests/mock_cuda on its LD_LIBRARY_PATH, any program finds the mock as the driver and as each
# of NVIDIA's libraries.
set(mock_dir ${PROJECT_BINARY_DIR}/tests/mock_cuda)
add_library(mock_cuda SHARED mock/process.cc)
set_target_properties(mock_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY ${mock_dir})
target_link_libraries(mock_cuda PRIVATE hlod_mock_cuda)
hlod_guest_library(mock_cuda mock/exports.map)
file(MAKE_DIRECTORY ${mock_dir})
foreach(library cublasLt.so.13 cublas.so.13 cudnn.so.9 cufft.so.12 cusolver.so.12 cusparse.so.12)
  file(CREATE_LINK libcuda.so.1 ${mock_dir}/lib${library} SYMBOLIC)
endforeach()
add_dependencies(hlo_run_test mock_cuda)

hlod_test(cuda libhlod hlod_cuda hlod_mock_cuda hlod_test_programs)
# The device then finds the mock's functions in the process, and loads no library.
target_link_options(cuda_test PRIVATE "LINKER:--export-dynamic-symbol=cu*")
target_compile_definitions(cuda_test PRIVATE CUDNN="${HLOD_FILE_libcudnn.so.9}"
                                             PTXAS="${HLOD_FILE_ptxas}")
target_compile_definitions(cuda_test PRIVATE
                           FIXTURES="${PROJECT_SOURCE_DIR}/tests/gpu/artifact/fixtures")
