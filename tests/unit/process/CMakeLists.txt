supd_unit_tests(process supd_process)
