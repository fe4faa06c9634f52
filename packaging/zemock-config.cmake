# There is nothing to link: the library is preloaded, or loaded as a driver.
#
#   zemock_add_test  adds a test on each of several topologies
#   zemock::command  the executable, for add_test or a target's CROSSCOMPILING_EMULATOR
#   zemock::header   the include path of zemock.h, which is also in ZEMOCK_INCLUDE_DIR
#   ZEMOCK_LIBRARY   the library's path, if this was unpacked from the archive
get_filename_component(_zemock_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(ZEMOCK_INCLUDE_DIR "${_zemock_prefix}/include")
if(EXISTS "${_zemock_prefix}/lib/zemock/libzemock.so")
  set(ZEMOCK_LIBRARY "${_zemock_prefix}/lib/zemock/libzemock.so")
endif()

if(NOT TARGET zemock::command)
  add_executable(zemock::command IMPORTED)
  set_target_properties(zemock::command PROPERTIES IMPORTED_LOCATION "${_zemock_prefix}/bin/zemock")
  add_library(zemock::header INTERFACE IMPORTED)
  set_target_properties(zemock::header PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${ZEMOCK_INCLUDE_DIR}")
endif()
unset(_zemock_prefix)

# zemock_add_test(NAME name TOPOLOGIES topology... [OPTIONS option...] [PROPERTIES key value...] COMMAND program [argument...])
#
# Adds the test NAME-TOPOLOGY, with the labels zemock and TOPOLOGY, for each preset or topology file. OPTIONS go to
# `zemock run`, and PROPERTIES to set_tests_properties. COMMAND may start with an executable target.
function(zemock_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME" "TOPOLOGIES;OPTIONS;PROPERTIES;COMMAND")
  if(DEFINED test_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "zemock_add_test does not know the arguments ${test_UNPARSED_ARGUMENTS}")
  endif()
  foreach(keyword NAME TOPOLOGIES COMMAND)
    if(NOT DEFINED test_${keyword})
      message(FATAL_ERROR "zemock_add_test needs ${keyword}")
    endif()
  endforeach()

  list(GET test_COMMAND 0 program)
  if(TARGET "${program}")
    string(LENGTH "${program}" length)
    # Unlike the commands for lists, this leaves a semicolon in an argument escaped.
    string(SUBSTRING "${test_COMMAND}" ${length} -1 arguments)
    set(test_COMMAND "$<TARGET_FILE:${program}>${arguments}")
  endif()

  foreach(topology IN LISTS test_TOPOLOGIES)
    get_filename_component(label "${topology}" NAME)
    string(REGEX REPLACE "\\.toml$" "" label "${label}")
    string(REGEX REPLACE "[^A-Za-z0-9._-]" "_" label "${label}")
    get_filename_component(file "${topology}" ABSOLUTE)
    if(EXISTS "${file}" AND NOT IS_DIRECTORY "${file}")
      set(topology "${file}")
    endif()
    set(name "${test_NAME}-${label}")
    add_test(NAME "${name}" COMMAND zemock::command run -t "${topology}" ${test_OPTIONS} -- ${test_COMMAND})
    if(DEFINED test_PROPERTIES)
      set_tests_properties("${name}" PROPERTIES ${test_PROPERTIES})
    endif()
    set_property(TEST "${name}" APPEND PROPERTY LABELS zemock "${label}")
  endforeach()
endfunction()
