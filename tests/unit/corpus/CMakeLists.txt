supd_unit_tests(corpus fuzz_targets)
