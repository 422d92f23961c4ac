get_filename_component(_oarlock_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET oarlock::oarlock)
  add_library(oarlock::oarlock SHARED IMPORTED)
  set_target_properties(oarlock::oarlock PROPERTIES
    IMPORTED_LOCATION "${_oarlock_root}/lib/liboarlock.so"
    IMPORTED_SONAME liboarlock.so
    INTERFACE_INCLUDE_DIRECTORIES "${_oarlock_root}/include")
endif()

unset(_oarlock_root)
