cmake_minimum_required(VERSION 3.21)
project(acme CXX)

# These are the host's own copies. Oarlock uses the targets that it finds defined.
find_package(gflags REQUIRED)
find_package(GTest REQUIRED)

set(OARLOCK_DIR "" CACHE PATH "A checkout of Oarlock.")
include(FetchContent)
FetchContent_Declare(oarlock SOURCE_DIR "${OARLOCK_DIR}")
FetchContent_MakeAvailable(oarlock)

# Nothing refers to the op's registration, so a static library would lose it.
add_library(swiglu OBJECT swiglu.cc)
target_link_libraries(swiglu PUBLIC oarlock::core PRIVATE oarlock::onednn_handler)

add_executable(acme main.cc)
target_link_libraries(acme PRIVATE swiglu oarlock::onnx gflags)

enable_testing()
add_executable(swiglu_test swiglu_test.cc)
target_link_libraries(swiglu_test PRIVATE swiglu oarlock::harness_main)
add_test(NAME swiglu COMMAND swiglu_test)
