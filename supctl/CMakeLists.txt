file(GLOB modules CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(module ${modules})
    get_filename_component(folder ${module} DIRECTORY)
    add_subdirectory(${folder})
endforeach()

supd_program(supctl supd_commands)
