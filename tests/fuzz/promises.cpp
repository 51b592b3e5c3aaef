#include "promises.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <stdexcept>

#include "supd/base/text.hpp"

namespace supd::fuzz {

void promise(bool is_kept, std::string_view what, std::string_view detail) {
    if (!is_kept) throw std::logic_error{fmt::format("broken promise: {}\n{}", what, printable(detail))};
}

void check_message(std::string_view message) {
    for (const std::string_view line : split(message, '\n'))
        promise(printable(line) == line, "a message is safe for a terminal", line);
}

bool refused(std::string_view message) {
    promise(!message.empty(), "a refusal gives a reason");
    check_message(message);
    return false;
}

std::string_view take_until(std::string_view& input, char separator) {
    const std::string_view taken = input.substr(0, input.find(separator));
    input.remove_prefix(std::min(taken.size() + 1, input.size()));
    return taken;
}

uint32_t number_in(std::string_view text) { return parse_number<uint32_t>(text).value_or(0); }

void write_file(const char* name, std::string_view text) {
    ::unlink(name);  // ext4 writes a file that has been truncated to the disk at once
    std::ofstream{name} << text;
}

std::string_view without_second_file(std::string_view input) {
    const std::string_view first = take_until(input, '\f');
    write_file("more", input);
    return first;
}

}  // namespace supd::fuzz
