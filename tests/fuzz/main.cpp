// libFuzzer's entry points. SUPD_FUZZ_TARGET names the target, SUPD_FUZZ_SECONDS bounds its CPU time, and the
// current directory is its scratch directory. libFuzzer's own limits go by the clock, so on a busy machine
// they would cut a run short, and take a pause for a hang.

#include <fcntl.h>
#include <glob.h>
#include <sys/time.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <random>
#include <string>

#include "targets.hpp"

namespace {

constexpr time_t most_seconds_for_input = 30;

const supd::fuzz::Target* chosen_target = nullptr;
long most_seconds = 0;  // 0 for no limit
bool is_taking_input = false;

// Inputs may name the files of the scratch directory, and those of the time zones.
// A pattern such as ".*" matches the directory above, so no part of a path may begin with a dot or hide one.
bool is_out_of_bounds(std::string_view path) {
    static const std::string scratch = std::filesystem::current_path().string() + "/";
    constexpr std::string_view zones = "/usr/share/zoneinfo/";
    if (path.starts_with(scratch)) {
        path.remove_prefix(scratch.size());
    } else if (path.starts_with(zones)) {
        path.remove_prefix(zones.size());
    }
    if (path.starts_with("./")) path.remove_prefix(2);
    if (path == "." || path == ".env") return false;
    return path.find_first_of("./") == 0 || path.find("/.") != std::string_view::npos ||
           path.find('\\') != std::string_view::npos;
}

bool is_in_word(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

std::string_view some_word(std::string_view text, std::minstd_rand& dice) {
    const auto* begin = std::find_if(text.begin() + dice() % text.size(), text.end(), is_in_word);
    while (begin != text.begin() && is_in_word(begin[-1])) --begin;
    return {begin, std::find_if_not(begin, text.end(), is_in_word)};
}

}  // namespace

extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);
int __real_open(const char* path, int flags, ...);
int __real_glob(const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found);

// The linker sends the project's calls here, so that an input cannot have the machine's files read.
int __wrap_open(const char* path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (!is_taking_input || !is_out_of_bounds(path)) return __real_open(path, flags, mode);
    errno = EACCES;
    return -1;
}

int __wrap_glob(const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found) {
    return is_out_of_bounds(pattern) ? GLOB_NOMATCH : __real_glob(pattern, flags, on_error, found);
}

int LLVMFuzzerInitialize(int*, char***) {
    const char* name = std::getenv("SUPD_FUZZ_TARGET");
    for (const supd::fuzz::Target& target : supd::fuzz::targets()) {
        if (name != nullptr && target.name == name) chosen_target = &target;
    }
    if (const char* seconds = std::getenv("SUPD_FUZZ_SECONDS")) most_seconds = std::atol(seconds);
    std::signal(SIGPROF, [](int) { std::abort(); });  // libFuzzer then keeps the input
    if (chosen_target != nullptr) return 0;
    std::fputs("fuzzer: SUPD_FUZZ_TARGET must name a folder of tests/fuzz/corpus\n", stderr);
    std::exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const itimerval limit{.it_value = {most_seconds_for_input}};
    ::setitimer(ITIMER_PROF, &limit, nullptr);
    is_taking_input = true;
    chosen_target->take({reinterpret_cast<const char*>(data), size});
    is_taking_input = false;
    // At this signal libFuzzer prints its figures, and exits.
    if (most_seconds > 0 && std::clock() / CLOCKS_PER_SEC >= most_seconds) std::raise(SIGUSR1);
    return 0;
}

// Most changes to bytes break the JSON or the TOML. Putting one word in the place of another seldom does.
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
    std::minstd_rand dice{seed};
    if (size == 0 || dice() % 2 == 0) return LLVMFuzzerMutate(data, size, room);
    const std::string_view text{reinterpret_cast<const char*>(data), size};
    const std::string_view old = some_word(text, dice);
    std::string word{some_word(text, dice)};
    if (!old.empty() && std::isdigit(static_cast<unsigned char>(old[0])) != 0) {
        const uint64_t edge = uint64_t{1} << dice() % 64;
        word = std::to_string(dice() % 2 == 0 ? dice() % 12 : edge - dice() % 2);
    }
    std::string changed{text};
    changed.replace(static_cast<size_t>(old.data() - text.data()), old.size(), word);
    return changed.copy(reinterpret_cast<char*>(data), room);
}
}
