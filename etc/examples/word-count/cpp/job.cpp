// Counts the words of a file. It takes no care: a word that is too large for its memory ends it.

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    std::ifstream file{argv[1]};
    if (!file) {
        std::perror(argv[1]);
        return 1;
    }
    file.exceptions(std::ios::badbit);
    size_t words = 0;
    for (std::string word; file >> word;) ++words;
    std::ofstream result{std::getenv("RESULT_FILE")};
    return result << words << " words" << std::flush ? 0 : 1;
}
