supd_unit_tests(base supd_base)
