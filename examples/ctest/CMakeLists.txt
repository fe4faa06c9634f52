cmake_minimum_required(VERSION 3.16)
project(gpu_tests C)
enable_testing()
find_package(zemock REQUIRED)

add_executable(allocate allocate.c)
target_link_libraries(allocate ze_loader zemock::header)

foreach(node arc-a770 aurora)
  add_test(NAME allocate-${node} COMMAND zemock::command run -t ${node} --check -- $<TARGET_FILE:allocate>)
endforeach()
