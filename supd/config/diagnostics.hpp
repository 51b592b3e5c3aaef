#pragma once

#include <cstdint>
#include <deque>
#include <map>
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
    // The same for a tree file that was made from another kind of file, whose lines the messages then name.
    uint32_t add_translation(std::string name, std::string text, std::vector<std::string> origins);
    std::string_view text_of(uint32_t file) const { return files_[file].text; }

    // "file:line"
    std::string file_and_line(Position position) const;

    void error(Position position, std::string message);
    void warning(Position position, std::string message);
    size_t errors() const { return errors_; }
    size_t warnings() const { return warnings_; }

    // Messages then show the variable's name in place of this value, which may be a secret.
    void hide_value(const std::string& name, std::string_view value);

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
        std::vector<std::string> origins;  // of each line, if it is a translation
    };
    struct Diagnostic {
        Position position;
        bool is_error = false;
        std::string message;
    };

    void keep(Diagnostic diagnostic);
    std::string without_hidden_values(std::string_view message) const;

    std::deque<File> files_;
    std::vector<Diagnostic> kept_;
    std::map<std::string, std::string, std::greater<>> hidden_;  // names by value; a prefix comes later
    size_t errors_ = 0;
    size_t warnings_ = 0;
};

}  // namespace supd::config
