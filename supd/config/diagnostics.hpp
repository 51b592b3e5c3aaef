#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace supd::config {

// Lines and columns count from 1. Line 0 stands for the whole file.
struct Position {
    uint32_t file = 0;
    uint32_t line = 0;
    uint32_t column = 0;

    bool operator<(const Position& other) const {
        return std::tie(file, line, column) < std::tie(other.file, other.line, other.column);
    }
};

// The files that were read, and their errors and warnings.
class Diagnostics {
public:
    // Returns the file's number.
    uint32_t add_file(std::string name, std::string text);
    std::string_view text_of(uint32_t file) const { return files_[file].text; }

    // "file:line"
    std::string file_and_line(Position position) const;

    void error(Position position, std::string message);
    void warning(Position position, std::string message);
    size_t errors() const { return errors_; }
    size_t warnings() const { return warnings_; }

    // "Did you mean" compares with every name, so only the first errors get it.
    bool wants_suggestions() const;

    // Takes over another's files and diagnostics.
    void append(Diagnostics other);

    std::string render() const;
    std::vector<std::string> messages() const;

private:
    struct File {
        std::string name;
        std::string text;
    };
    struct Diagnostic {
        Position position;
        bool is_error = false;
        std::string message;
    };

    void keep(Diagnostic diagnostic);

    std::deque<File> files_;
    std::vector<Diagnostic> kept_;
    size_t errors_ = 0;
    size_t warnings_ = 0;
};

}  // namespace supd::config
