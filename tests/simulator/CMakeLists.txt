file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(simulator ${sources})
target_link_libraries(simulator PRIVATE supd_report supd_journal)
set_target_properties(simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
