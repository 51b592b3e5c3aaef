file(GLOB modules CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(module ${modules})
    get_filename_component(directory ${module} DIRECTORY)
    add_subdirectory(${directory})
endforeach()

supd_program(supctl supd_commands supd_supervisorctl)

if(SUPD_STATIC)
    set(order ${PROJECT_SOURCE_DIR}/packaging/cmake/supctl-order.ld)
    supd_order_code(supctl ${order} -T${order})
endif()
