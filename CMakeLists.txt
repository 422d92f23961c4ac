# Oarlock for a host that builds with CMake, by add_subdirectory or FetchContent. docs/hosts/cmake.md
# is the guide. Bazel is the project's own build. Both take every source file of a folder, so there is
# no list of files here.
cmake_minimum_required(VERSION 3.21)
project(oarlock LANGUAGES CXX)

option(OARLOCK_ONNX "Define oarlock::onnx, which needs ONNX and protobuf." ON)
option(OARLOCK_TESTS "Build and register the records of the built-in kernels." OFF)
include(tools/deps/dependencies.cmake)

# Headers are included as "oarlock/<path>", whatever the checkout's folder is called.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include/oarlock")
foreach(folder platform layout framework kernels tests)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${PROJECT_BINARY_DIR}/include/oarlock/${folder}" SYMBOLIC)
endforeach()

# Defines oarlock::NAME from the files that match the patterns after SOURCES, and not the regular
# expression after EXCLUDE. It is built only if the host uses it.
function(oarlock_library name type)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" EXCLUDE "SOURCES;PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS ${arg_SOURCES})
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()
  set(target oarlock_${name})
  add_library(${target} ${type} EXCLUDE_FROM_ALL ${sources})
  add_library(oarlock::${name} ALIAS ${target})
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  target_include_directories(${target} SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/include")
  target_include_directories(${target} PRIVATE "${PROJECT_BINARY_DIR}/include" "${PROJECT_SOURCE_DIR}")
  target_compile_features(${target} PUBLIC cxx_std_20)
  # A host's own flags must not turn our warnings into errors, or change what the kernels compute.
  target_compile_options(${target} PRIVATE -w -fno-fast-math $<$<CXX_COMPILER_ID:GNU>:-fopenmp-simd>)
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_SCAN_FOR_MODULES OFF UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # As in tools/rules.bzl, a folder is compiled as one unit. Highway's files each include themselves.
  foreach(source IN LISTS sources)
    if(NOT source MATCHES "/simd[/_]")
      get_filename_component(folder "${source}" DIRECTORY)
      string(MAKE_C_IDENTIFIER "${folder}" group)
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()

oarlock_library(core STATIC
  SOURCES platform/*.cc layout/*.cc framework/*.cc kernels/*.cc
  EXCLUDE "^platform/flags|^framework/(onnx|paddle)/"
  PRIVATE ${oarlock_onednn} ${oarlock_eigen} ${oarlock_highway} ${oarlock_abseil} Threads::Threads)
file(STRINGS tools/rules.bzl highway_targets REGEX "^HIGHWAY_DEFINES")
string(REGEX MATCH "\\(.*\\)" highway_targets "${highway_targets}")
target_compile_definitions(oarlock_core PRIVATE EIGEN_DONT_PARALLELIZE "HWY_DISABLED_TARGETS=${highway_targets}")
# With any of its OpenMP flags, Clang lets no lambda capture a structured binding. So only the files that
# use OpenMP's threads get one.
if(OpenMP_CXX_FOUND)
  set_source_files_properties(platform/onednn.cc platform/thread_pool.cc PROPERTIES
    COMPILE_FLAGS "${OpenMP_CXX_FLAGS}" INCLUDE_DIRECTORIES "${OpenMP_CXX_INCLUDE_DIRS}")
  target_link_libraries(oarlock_core INTERFACE $<LINK_ONLY:OpenMP::OpenMP_CXX>)
endif()

add_library(oarlock_onednn_handler INTERFACE)
add_library(oarlock::onednn_handler ALIAS oarlock_onednn_handler)
target_link_libraries(oarlock_onednn_handler INTERFACE oarlock::core ${oarlock_onednn})

if(OARLOCK_ONNX)
  oarlock_library(onnx STATIC SOURCES framework/onnx/*.cc PUBLIC oarlock::core PRIVATE ${oarlock_onnx})
  # This is the list that framework/onnx/BUILD makes for Bazel.
  file(STRINGS "${oarlock_onnx_operator_sets}" schemas REGEX "^class ONNX_OPERATOR_SET_SCHEMA_CLASS_NAME\\(Onnx, ")
  string(REGEX MATCHALL "[0-9]+, [A-Za-z0-9]+" schemas "${schemas}")
  list(TRANSFORM schemas REPLACE ".+" "OARLOCK_SCHEMA(\\0)\n")
  string(JOIN "" schemas ${schemas})
  file(CONFIGURE OUTPUT generated/oarlock/framework/onnx/schema_list.inc CONTENT "${schemas}")
  target_include_directories(oarlock_onnx PRIVATE "${PROJECT_BINARY_DIR}/generated")
endif()

if(oarlock_gflags)
  oarlock_library(flags_reader STATIC SOURCES platform/flags_reader.cc PUBLIC oarlock::core ${oarlock_gflags})
  # Nothing refers to the flags' definitions, so the linker would leave them in an archive.
  oarlock_library(flag_definitions OBJECT SOURCES platform/flags.cc PUBLIC oarlock::flags_reader)
  add_library(oarlock_flags INTERFACE)
  add_library(oarlock::flags ALIAS oarlock_flags)
  target_link_libraries(oarlock_flags INTERFACE $<TARGET_OBJECTS:oarlock_flag_definitions> oarlock::flag_definitions)
endif()

if(oarlock_gflags AND oarlock_gtest)
  oarlock_library(harness STATIC SOURCES tests/harness/*.cc EXCLUDE "/main.cc$"
    PUBLIC oarlock::flags_reader ${oarlock_gtest} PRIVATE ${oarlock_onednn} ${oarlock_abseil})
  oarlock_library(harness_main STATIC SOURCES tests/harness/main.cc PUBLIC oarlock::harness)
endif()

if(OARLOCK_TESTS)
  oarlock_library(records OBJECT SOURCES tests/kernels/*.cc tests/faults/*.cc tests/support/*.cc
    PUBLIC oarlock::harness oarlock::onednn_handler)
  target_compile_options(oarlock_records PRIVATE -O0)
  add_executable(oarlock_kernels_test $<TARGET_OBJECTS:oarlock_records>)
  target_link_libraries(oarlock_kernels_test PRIVATE oarlock::harness_main)
  enable_testing()
  add_test(NAME oarlock_kernels COMMAND oarlock_kernels_test)
endif()
