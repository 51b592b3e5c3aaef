cmake_minimum_required(VERSION 3.16)
project(word_count LANGUAGES CXX)

find_package(supd 1.0 REQUIRED)

add_executable(server server.cpp)
target_link_libraries(server PRIVATE supd::client)
add_executable(job job.cpp)
