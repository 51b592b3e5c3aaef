# Compiler and linker settings, and the two kinds of target that the project has.

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
# Most of the time goes in the kernel, so code is optimised for size unless supd_favour_speed names it.
# No NDEBUG: under clang it turns toml++'s input checks into optimiser assumptions.
set(CMAKE_CXX_FLAGS_RELEASE "-Os -fno-rtti")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# A module compiles without waiting for the modules that it links, so no core is idle at the start or the end.
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)
# With -Os, GCC would copy each string with x86's `rep movsb`, which is slow for short ones.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mstringop-strategy=libcall HAS_STRINGOP_STRATEGY)
if(HAS_STRINGOP_STRATEGY)
    add_compile_options($<$<CONFIG:Release>:-mstringop-strategy=libcall>)
endif()
include_directories(${PROJECT_SOURCE_DIR}/include)

if(SUPD_SANITIZE)
    set(SUPD_STATIC OFF)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
    add_compile_definitions(SUPD_SANITIZE)
    add_link_options(-fsanitize=address,undefined)
endif()
if(SUPD_STATIC)
    add_compile_options(-fno-pie)
    add_compile_definitions(SUPD_STATIC)
    add_link_options(-static -no-pie)
    set(CMAKE_CXX_LINKER_LAUNCHER ${CMAKE_CURRENT_LIST_DIR}/link-static)
endif()

# A module is every source in the current directory. What it links is all that it may use.
function(supd_module name)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
    list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
    add_library(supd_${name} STATIC ${sources})
    target_link_libraries(supd_${name} PUBLIC ${ARGN})
endfunction()

# For the sources of the current directory that work on each byte or each worker. Each is then compiled on its own.
function(supd_favour_speed)
    if(CMAKE_BUILD_TYPE STREQUAL Release)
        set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O2)
    endif()
endfunction()

# The code and data of one short task are scattered over the whole program. Linux maps that 64 KiB at a time, which
# costs a fifth of the time of `supctl status NAME`, and a restart misses the CPU's cache of pages at nearly every
# call. So the linker is told to put them together. packaging/order-code makes its script, from the map.
function(supd_order_code program)
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${program}-order.ld)
    include(CheckLinkerFlag)
    check_linker_flag(CXX "-T${script}" HAS_SECTION_INSERTION)
    if(HAS_SECTION_INSERTION)
        target_link_options(${program} PRIVATE "-T${script}" "LINKER:-Map=${PROJECT_BINARY_DIR}/${program}.map")
        set_property(TARGET ${program} PROPERTY LINK_DEPENDS ${script})
    endif()
endfunction()

# Strips the program, since images and users copy it straight from the build. gdb and perf find its symbols in .debug.
function(supd_set_symbols_aside program)
    set(file $<TARGET_FILE:${program}>)
    set(symbols $<TARGET_FILE_DIR:${program}>/.debug/${program}.debug)
    add_custom_command(TARGET ${program} POST_BUILD VERBATIM
                       COMMAND ${CMAKE_COMMAND} -E make_directory $<TARGET_FILE_DIR:${program}>/.debug
                       COMMAND ${CMAKE_OBJCOPY} --only-keep-debug ${file} ${symbols}
                       COMMAND ${CMAKE_OBJCOPY} --strip-all --add-gnu-debuglink=${symbols} ${file})
endfunction()

# A program is the main.cpp of the current directory.
function(supd_program name)
    add_executable(${name} main.cpp)
    target_compile_definitions(${name} PRIVATE SUPD_VERSION="${PROJECT_VERSION}")
    target_link_libraries(${name} PRIVATE ${ARGN})
    if(CMAKE_BUILD_TYPE STREQUAL Release)
        supd_set_symbols_aside(${name})
    endif()
    if(SUPD_STATIC)
        supd_order_code(${name})
    endif()
endfunction()
