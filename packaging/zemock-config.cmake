# There is nothing to link: the library is preloaded, or loaded as a driver.
#
#   zemock::command  the executable, for add_test or a target's CROSSCOMPILING_EMULATOR
#   zemock::header   the include path of zemock.h, which is also in ZEMOCK_INCLUDE_DIR
#   ZEMOCK_LIBRARY   the library's path
get_filename_component(_zemock_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(ZEMOCK_INCLUDE_DIR "${_zemock_prefix}/include")
set(ZEMOCK_LIBRARY "${_zemock_prefix}/lib/zemock/libzemock.so")

if(NOT TARGET zemock::command)
  add_executable(zemock::command IMPORTED)
  set_target_properties(zemock::command PROPERTIES IMPORTED_LOCATION "${_zemock_prefix}/bin/zemock")
  add_library(zemock::header INTERFACE IMPORTED)
  set_target_properties(zemock::header PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${ZEMOCK_INCLUDE_DIR}")
endif()
unset(_zemock_prefix)
