#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "supd/base/name_lookup.hpp"

namespace {

// doctest passes a test that checks nothing, and a run whose filter matches no test. Here both fail.
struct EmptyTestDetector : doctest::IReporter {
    static inline bool found = false;

    explicit EmptyTestDetector(const doctest::ContextOptions&) {}

    void test_case_start(const doctest::TestCaseData& test) override { name_ = test.m_name; }
    void test_case_end(const doctest::CurrentTestCaseStats& stats) override {
        if (stats.numAssertsCurrentTest > 0) return;
        std::cerr << "this test checks nothing: " << name_ << '\n';
        found = true;
    }
    void test_run_end(const doctest::TestRunStats& stats) override {
        if (stats.numTestCasesPassingFilters > 0) return;
        std::cerr << "no test was run; check the filter\n";
        found = true;
    }

    void report_query(const doctest::QueryData&) override {}
    void test_run_start() override {}
    void test_case_reenter(const doctest::TestCaseData&) override {}
    void test_case_exception(const doctest::TestCaseException&) override {}
    void test_case_skipped(const doctest::TestCaseData&) override {}
    void subcase_start(const doctest::SubcaseSignature&) override {}
    void subcase_end() override {}
    void log_assert(const doctest::AssertData&) override {}
    void log_message(const doctest::MessageData&) override {}

private:
    const char* name_ = "";
};

REGISTER_LISTENER("empty tests", 0, EmptyTestDetector);

}  // namespace

int main(int argc, char** argv) {
    supd::configure_name_lookup();
    const int status = doctest::Context{argc, argv}.run();
    return EmptyTestDetector::found ? 1 : status;
}
