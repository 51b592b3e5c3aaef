cmake_minimum_required(VERSION 3.16)
project(driver LANGUAGES CXX)

find_package(supd 1.0 REQUIRED)

# The oldest standard that the header promises, and the warnings that its users are likely to have.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
add_executable(driver driver.cpp)
set_target_properties(driver PROPERTIES NO_SYSTEM_FROM_IMPORTED ON)
target_compile_options(driver PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)
target_link_libraries(driver PRIVATE supd::client)
