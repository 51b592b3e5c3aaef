file(GLOB modules CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(module ${modules})
    get_filename_component(directory ${module} DIRECTORY)
    add_subdirectory(${directory})
endforeach()

supd_program(supctl supd_commands supd_supervisorctl)

# Linux maps a program 64 KiB at a time. The code that a short command runs is scattered over all of it, which
# costs 25 page faults and a fifth of the time of `supctl status NAME`, so the linker is told to put it together.
# packaging/order-startup makes that script from the map.
if(SUPD_STATIC)
    set(order ${PROJECT_SOURCE_DIR}/packaging/cmake/supctl-startup.ld)
    include(CheckLinkerFlag)
    check_linker_flag(CXX "-T${order}" HAS_SECTION_INSERTION)
    if(HAS_SECTION_INSERTION)
        target_link_options(supctl PRIVATE "-T${order}" "LINKER:-Map=${PROJECT_BINARY_DIR}/supctl.map")
        set_property(TARGET supctl PROPERTY LINK_DEPENDS ${order})
    endif()
endif()
