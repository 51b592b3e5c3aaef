supd_library(doctest doctest/doctest.h doctest-dev)
add_library(doctest_main OBJECT unit/main.cpp)
target_link_libraries(doctest_main PUBLIC lib_doctest supd_base)
target_compile_options(doctest_main PRIVATE -O0)

# unit/MODULE/ becomes the program test_MODULE. `unit_tests` builds them all.
add_custom_target(unit_tests)
function(supd_unit_tests name)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    add_executable(test_${name} ${sources})
    target_link_libraries(test_${name} PRIVATE doctest_main ${ARGN})
    target_compile_definitions(test_${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
    # Optimising the tests' own code takes longer than running it.
    target_compile_options(test_${name} PRIVATE -O0)
    add_dependencies(unit_tests test_${name})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt unit/*/CMakeLists.txt)
foreach(suite ${suites})
    get_filename_component(folder ${suite} DIRECTORY)
    add_subdirectory(${folder})
endforeach()
