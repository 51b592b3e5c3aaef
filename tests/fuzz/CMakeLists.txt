# Every build has the targets, for unit/corpus. Only `run` builds the fuzzer, which takes clang.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(fuzz_targets STATIC ${sources})
target_include_directories(fuzz_targets PUBLIC .)
target_link_libraries(fuzz_targets PUBLIC supd_daemon supd_import supd_listener supd_supervisorctl PRIVATE lib_json)
target_compile_options(fuzz_targets PRIVATE -O0)

add_executable(fuzzer EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer -Wl,--wrap=open,--wrap=glob)
