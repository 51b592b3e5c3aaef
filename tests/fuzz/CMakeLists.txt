# Every build has the targets, for unit/corpus. Only `run` builds the fuzzer, which takes clang.
add_library(fuzz_targets STATIC targets.cpp)
target_include_directories(fuzz_targets PUBLIC .)
target_link_libraries(fuzz_targets PUBLIC supd_daemon supd_import)
target_compile_options(fuzz_targets PRIVATE -O0)

add_executable(fuzzer EXCLUDE_FROM_ALL main.cpp)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer -Wl,--wrap=open,--wrap=glob)
