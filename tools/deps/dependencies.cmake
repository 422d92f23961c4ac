# Finds what CMakeLists.txt needs, and sets oarlock_<name> to the targets of each library. A target
# that the host has defined comes first, and then an installed package. Highway, Abseil and ONNX, which
# few hosts have in a version that will do, otherwise come from conda-forge, as they do for Bazel.
option(OARLOCK_DOWNLOAD "Download Highway, Abseil and ONNX if they are not found." ON)

# Sets oarlock_<name> to the first of TARGETS that exists, after find_package(PACKAGE...) if need be.
macro(oarlock_find name)
  cmake_parse_arguments(oarlock_arg "" "" "TARGETS;PACKAGE" ${ARGN})
  set(oarlock_${name} "")
  foreach(oarlock_search FALSE TRUE)
    if(oarlock_search AND NOT oarlock_${name})
      find_package(${oarlock_arg_PACKAGE} CONFIG QUIET)
    endif()
    foreach(oarlock_target IN LISTS oarlock_arg_TARGETS)
      if(NOT oarlock_${name} AND TARGET ${oarlock_target})
        set(oarlock_${name} ${oarlock_target})
      endif()
    endforeach()
  endforeach()
endmacro()

# Installs the group of packages of this name, and sets oarlock_<name> to a target for its libraries.
# Each group has a folder of its own, so none of its headers can hide one of the host's.
function(oarlock_download name)
  if(NOT OARLOCK_DOWNLOAD)
    message(FATAL_ERROR "Oarlock needs ${name}, which was not found, and OARLOCK_DOWNLOAD is off.")
  endif()
  message(STATUS "Oarlock takes ${name} from conda-forge")
  execute_process(COMMAND "${PROJECT_SOURCE_DIR}/tools/env" --prefix ${name}
    OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  list(TRANSFORM ARGN REPLACE ".+" "${prefix}/lib/lib\\0" OUTPUT_VARIABLE libraries)
  add_library(oarlock_downloaded_${name} INTERFACE IMPORTED GLOBAL)
  set_target_properties(oarlock_downloaded_${name} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include" INTERFACE_LINK_LIBRARIES "${libraries}")
  set(oarlock_${name} oarlock_downloaded_${name} PARENT_SCOPE)
  set(oarlock_${name}_prefix "${prefix}" PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)
oarlock_find(eigen TARGETS Eigen3::Eigen eigen PACKAGE Eigen3)
oarlock_find(gflags TARGETS gflags::gflags gflags PACKAGE gflags)
oarlock_find(gtest TARGETS GTest::gtest gtest PACKAGE GTest)
if(NOT oarlock_eigen)
  message(FATAL_ERROR "Oarlock needs Eigen 3.4 or later: define Eigen3::Eigen, or set CMAKE_PREFIX_PATH.")
endif()

oarlock_find(onednn TARGETS DNNL::dnnl dnnl PACKAGE dnnl)
if(NOT oarlock_onednn)
  # Many copies of oneDNN, such as those in frameworks' wheels, have no CMake package.
  find_path(OARLOCK_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp)
  find_library(OARLOCK_DNNL_LIBRARY NAMES dnnl libdnnl.so.3)
  if(NOT OARLOCK_DNNL_INCLUDE_DIR OR NOT OARLOCK_DNNL_LIBRARY)
    message(FATAL_ERROR "Oarlock needs oneDNN 3.6 or later: define DNNL::dnnl, or set CMAKE_PREFIX_PATH.")
  endif()
  set(oarlock_onednn oarlock_found_onednn)
  add_library(${oarlock_onednn} INTERFACE IMPORTED GLOBAL)
  set_target_properties(${oarlock_onednn} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${OARLOCK_DNNL_INCLUDE_DIR}" INTERFACE_LINK_LIBRARIES "${OARLOCK_DNNL_LIBRARY}")
endif()
# The sources read from oneDNN's headers whether it uses OpenMP. They may not exist yet, if the host
# builds it, so OpenMP is offered whenever the compiler has it.
find_package(OpenMP QUIET COMPONENTS CXX)

oarlock_find(highway TARGETS hwy::hwy hwy PACKAGE hwy 1.3)
if(NOT oarlock_highway)
  oarlock_download(highway hwy.so)
endif()

if(OARLOCK_ONNX)
  oarlock_find(onnx TARGETS ONNX::onnx PACKAGE ONNX 1.22)
  if(oarlock_onnx)
    get_target_property(oarlock_folders ${oarlock_onnx} INTERFACE_INCLUDE_DIRECTORIES)
    list(TRANSFORM oarlock_folders REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1")
    find_file(oarlock_onnx_operator_sets onnx/defs/operator_sets.h HINTS ${oarlock_folders} NO_CACHE REQUIRED)
  else()
    # These libraries need the C++ runtime that they were built with, which also serves older code.
    oarlock_download(onnx onnx.so onnx_proto.so protobuf.so absl_strings.so absl_hash.so
      absl_log_internal_check_op.so absl_log_internal_message.so absl_log_internal_nullguard.so stdc++.so.6)
    set_property(TARGET ${oarlock_onnx} PROPERTY INTERFACE_COMPILE_DEFINITIONS ONNX_ML=1 ONNX_NAMESPACE=onnx)
    set(oarlock_onnx_operator_sets "${oarlock_onnx_prefix}/include/onnx/defs/operator_sets.h")
  endif()
endif()

oarlock_find(abseil TARGETS absl::strings PACKAGE absl)
if(oarlock_abseil)
  list(APPEND oarlock_abseil absl::cleanup absl::hash)
  if(OARLOCK_ONNX AND NOT oarlock_onnx_prefix)
    list(APPEND oarlock_onnx ${oarlock_abseil})
  endif()
else()
  oarlock_download(abseil absl_strings.so absl_hash.so absl_city.so absl_throw_delegate.so stdc++.so.6)
endif()
