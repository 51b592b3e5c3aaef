# The libraries, each as a target named lib_NAME.

find_package(Threads REQUIRED)

# supd_library(NAME HEADER PACKAGE [SHARED name...] [STATIC name...]); PACKAGE is Debian's name for it.
function(supd_library name header package)
    cmake_parse_arguments(arg "" "" "SHARED;STATIC" ${ARGN})
    set(cure "Install it (on Debian: ${package}), or run packaging/install-deps build.")
    find_path(${name}_HEADERS ${header})
    if(NOT ${name}_HEADERS)
        message(FATAL_ERROR "${header} was not found. ${cure}")
    endif()
    add_library(lib_${name} INTERFACE IMPORTED GLOBAL)
    target_include_directories(lib_${name} INTERFACE ${${name}_HEADERS})

    set(linkage SHARED)
    if(SUPD_STATIC)
        set(linkage STATIC)
    endif()
    if(arg_${linkage})
        find_library(${name}_${linkage} NAMES ${arg_${linkage}})
        if(NOT ${name}_${linkage})
            message(FATAL_ERROR "${arg_${linkage}} was not found. ${cure} "
                                "With -DSUPD_STATIC=OFF the shared libraries will do.")
        endif()
        target_link_libraries(lib_${name} INTERFACE ${${name}_${linkage}})
    endif()
endfunction()

supd_library(uv uv.h libuv1-dev SHARED uv STATIC libuv_a.a libuv.a)
supd_library(cap sys/capability.h libcap-dev SHARED cap STATIC libcap.a)
supd_library(fmt fmt/format.h libfmt-dev SHARED fmt)
supd_library(toml toml++/toml.h libtomlplusplus-dev)
supd_library(cli11 CLI/CLI.hpp libcli11-dev)
supd_library(json nlohmann/json.hpp nlohmann-json3-dev)

target_link_libraries(lib_uv INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
if(SUPD_STATIC)
    add_library(static_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/static_fmt.cpp)
    target_include_directories(static_fmt SYSTEM PRIVATE ${fmt_HEADERS})
    target_link_libraries(lib_fmt INTERFACE static_fmt)
endif()
