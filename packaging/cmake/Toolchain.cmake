# Compiler and linker settings, and the two kinds of target that the project has.

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
# No NDEBUG: under clang it turns toml++'s input checks into optimiser assumptions.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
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

# For code that runs once or seldom. It then compiles faster, and leaves fewer pages to map at each start.
# Not for what is linked first: its slow copies of std::string's functions would serve the whole program.
function(supd_favour_size)
    foreach(target ${ARGN})
        target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-Os>)
    endforeach()
endfunction()

# A program is the main.cpp of the current directory.
function(supd_program name)
    add_executable(${name} main.cpp)
    target_compile_definitions(${name} PRIVATE SUPD_VERSION="${PROJECT_VERSION}")
    target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()
