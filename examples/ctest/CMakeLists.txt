cmake_minimum_required(VERSION 3.16)
project(gpu_tests C)
enable_testing()
find_package(zemock REQUIRED)

add_executable(allocate allocate.c)
target_link_libraries(allocate ze_loader zemock::header)

zemock_add_test(NAME allocate TOPOLOGIES arc-a770 aurora OPTIONS --check COMMAND allocate)
