# What find_package(supd) reads once supd is installed. It gives the target supd::client.

include(CMakeFindDependencyMacro)
if(NOT TARGET nlohmann_json::nlohmann_json)
    find_dependency(nlohmann_json 3.9)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/supdTargets.cmake)
set_property(TARGET supd::client PROPERTY INTERFACE_LINK_LIBRARIES nlohmann_json::nlohmann_json)
