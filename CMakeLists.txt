cmake_minimum_required(VERSION 3.22)
project(supd VERSION 1.1.0 LANGUAGES CXX
        DESCRIPTION "A process supervisor with Erlang/OTP's supervision trees")

option(SUPD_STATIC "Link the programs statically, which starts faster and takes less memory" ON)
option(SUPD_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(SUPD_TESTS "Build the unit tests and the simulator" OFF)
# The libraries' headers take longer to compile than the project's own code.
option(CMAKE_UNITY_BUILD "Compile each module as one file" ON)

include(packaging/cmake/Toolchain.cmake)
include(packaging/cmake/Libraries.cmake)

add_subdirectory(supd)
add_subdirectory(supctl)
include(packaging/cmake/Install.cmake)
if(SUPD_TESTS)
    add_subdirectory(tests)
endif()
