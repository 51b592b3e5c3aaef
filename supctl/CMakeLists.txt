file(GLOB modules CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(module ${modules})
    get_filename_component(directory ${module} DIRECTORY)
    add_subdirectory(${directory})
endforeach()

supd_program(supctl supd_commands supd_supervisorctl)
