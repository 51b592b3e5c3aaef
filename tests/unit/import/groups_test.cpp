#include "rig.hpp"
#include "supd/import/names.hpp"

namespace supd::importer {
namespace {

TEST_CASE_FIXTURE(Rig, "groups start by priority and then by name, and listeners come first") {
    convert(R"([program:z]
command = z
priority = 1
[program:web]
command = web
[program:jobs]
command = jobs
priority = 5
[program:root]
command = root
[program:a@b]
command = a
[group:web]
programs = web, jobs
priority = 2
[eventlistener:tick]
command = tick
events = TICK_5
)");
    CHECK(children("root") == Texts{"tick", "z", "web", "a%40b", "%72oot"});
    CHECK(children("web") == Texts{"jobs", "web:web"});
    CHECK(given("web:web").env.at("SUPERVISOR_PROCESS_NAME") == "web");
    CHECK(child("root").supervisor->intensity == spec::unlimited);
    CHECK(child("web").supervisor->intensity == spec::unlimited);
}

TEST_CASE("every name has a child's name, from which it can be told again") {
    for (const std::string name :
         {"web", "", "root", ".", "..", "-x", "a b", "a:b", "50%41", "a@1/b", "né", "\x1b\u009b"}) {
        const ProcessName process{name + "g", name};
        for (const bool is_unique : {false, true}) {
            const std::string worker = worker_name(process, is_unique);
            CHECK_MESSAGE(!spec::name_problem(worker), worker);
            CHECK(worker != "root");
            CHECK(process_of(worker, encode_name(process.group)) == process);
        }
        CHECK(process_of(encode_name(name), "root") == ProcessName{name, name});
    }
}

TEST_CASE_FIXTURE(Rig, "numprocs makes a worker for each process, and none for 0") {
    const std::string program = "[program:q]\nprocess_name = q%(process_num)02d\n";
    convert(program + "numprocs = 2\ncommand = q 80%(process_num)02d\nnumprocs_start = 1");
    CHECK(argv("q02") == Texts{"q", "8002"});
    convert(program + "numprocs = 2\ncommand = q %(process_num)d of %(numprocs)d");
    CHECK(children("q") == Texts{"q00", "q01"});
    CHECK(argv("q00") == Texts{"q", "0", "of", "2"});
    convert(program + "numprocs = 0\ncommand = q");
    CHECK(children("q").empty());
}

TEST_CASE_FIXTURE(Rig, "a program runs in each group that lists it, and a repeated name runs once") {
    convert(
        "[program:p]\ncommand = p %(group_name)s\n[group:a]\nprograms = p\n[group:b]\nprograms = p,p\n"
        "[program:a]\ncommand = unused");
    CHECK(children("root") == Texts{"a", "b"});
    CHECK(children("b") == Texts{"b:p"});
    CHECK(argv("a:p") == Texts{"p", "a"});
    CHECK(warns("another group is named a"));
}

}  // namespace
}  // namespace supd::importer
