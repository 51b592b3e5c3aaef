#pragma once

#include "program.hpp"
#include "supd/import/names.hpp"

// Which groups and processes a supervisord.conf declares, and in which order.
namespace supd::importer {

struct Process {
    Section* section = nullptr;
    ProcessName name;
    int64_t number = 0;
    int64_t numprocs = 1;
    int64_t priority = 0;
};

struct Group {
    std::string name;
    std::string location;
    int64_t priority = 0;
    std::vector<Process> processes;

    bool is_one_worker() const { return processes.size() == 1 && processes[0].name.name == name; }
};

// Reads a program's keys for one of its processes.
struct ProcessReaders {
    ProcessReaders(Ini& ini, const Process& process, const GlobalSettings& globals, TreeFileBuilder& builder,
                   Table& table);

    // For the keys that supervisord reads once for all of the program's processes.
    SectionReader shared;
    // For the command, the directory, the log files and the name. These also see %(process_num)d, and the
    // program's own `environment`.
    SectionReader own;
    Variables environment;
};

// Sorted as they start. Warnings become comments in `heading`.
std::vector<Group> read_groups(Ini& ini, const GlobalSettings& globals, TreeFileBuilder& builder,
                               Table& heading);

}  // namespace supd::importer
